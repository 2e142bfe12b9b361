normaliser: Softmax
normaliser_options: {dim: -1}
steps: [centre_values, prune_small]

each_batch: [generate, score, update_critic, update_generator, average]
batches: 3

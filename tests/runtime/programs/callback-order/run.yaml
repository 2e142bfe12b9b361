callbacks:
  before_forward: [add_noise]
  after_forward: [track_loss, renormalise_prototypes]
  after_backward: [clip_gradients, decay_weights]

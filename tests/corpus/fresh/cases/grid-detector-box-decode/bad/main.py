import torch

from head import Detect

head = Detect(classes=2, channels=(4, 6))
boxes = head([torch.randn(2, 4, 4, 4), torch.randn(2, 6, 2, 2)])
torch.nn.functional.smooth_l1_loss(boxes[..., :4], torch.rand(2, 20, 4)).backward()

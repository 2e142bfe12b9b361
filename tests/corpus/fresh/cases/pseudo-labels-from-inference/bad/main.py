import torch
import torch.nn.functional as F
from torch import nn
from torch.optim.swa_utils import AveragedModel


class SelfTrainer:
    threshold = 0.2

    def __init__(self, student):
        self.student, self.teacher = student, AveragedModel(student)
        self.optimizer = torch.optim.SGD(student.parameters(), lr=0.01)

    def guess(self, images):
        with torch.inference_mode():
            confidence, labels = self.teacher(images).softmax(1).max(1)
            labels[confidence < self.threshold] = -100
        return labels

    def __call__(self, images):
        labels = self.guess(images)
        loss = F.cross_entropy(self.student(images + 0.1 * torch.randn_like(images)), labels)
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        self.teacher.update_parameters(self.student)
        return float(loss)


train = SelfTrainer(nn.Sequential(nn.Conv2d(3, 12, 3, padding=1), nn.ReLU(), nn.PixelShuffle(2)))
print([train(torch.rand(2, 3, 4, 4)) for _ in range(2)])

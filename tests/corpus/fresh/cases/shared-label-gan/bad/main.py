from __future__ import print_function

import argparse

import torch
import torch.nn as nn
import torch.optim as optim
from torch.autograd import Variable

parser = argparse.ArgumentParser()
parser.add_argument("--batchSize", type=int, default=4)
parser.add_argument("--niter", type=int, default=2)
parser.add_argument("--cuda", action="store_true")
opt = parser.parse_args()

maker = nn.Sequential(nn.ConvTranspose2d(3, 4, 4), nn.BatchNorm2d(4), nn.ReLU(True), nn.Conv2d(4, 1, 1), nn.Tanh())
judge = nn.Sequential(nn.Conv2d(1, 4, 3), nn.LeakyReLU(0.2, inplace=True), nn.Conv2d(4, 1, 2), nn.Sigmoid())
bce = nn.BCELoss()
answer = torch.FloatTensor(opt.batchSize)
code = torch.FloatTensor(opt.batchSize, 3, 1, 1)
if opt.cuda:
    maker.cuda(), judge.cuda()
    answer, code = answer.cuda(), code.cuda()
answer, code = Variable(answer), Variable(code)
maker_opt = optim.Adam(maker.parameters(), lr=2e-4)
judge_opt = optim.Adam(judge.parameters(), lr=2e-4)

for it in range(opt.niter):
    judge.zero_grad()
    answer.fill_(1)
    on_real = bce(judge(torch.rand(opt.batchSize, 1, 4, 4)).view(-1), answer)
    made = maker(code.normal_(0, 1))
    answer.fill_(0)
    on_made = bce(judge(made.detach()).view(-1), answer)
    judge_loss = on_real + on_made
    judge_loss.backward()
    judge_opt.step()

    maker.zero_grad()
    answer.fill_(1)
    maker_loss = bce(judge(made).view(-1), answer)
    maker_loss.backward()
    maker_opt.step()
    print("%d %.3f %.3f" % (it, judge_loss.item(), maker_loss.item()))

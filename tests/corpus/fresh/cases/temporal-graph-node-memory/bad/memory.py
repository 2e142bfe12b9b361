import torch


class NodeMemory(torch.nn.Module):
    def __init__(self, nodes: int, width: int):
        super().__init__()
        self.cell = torch.nn.GRUCell(2 * width, width)
        self.register_buffer("state", torch.empty(nodes, width))

    def reset(self):
        self.state.data.fill_(0)

    def cut(self):
        self.state.detach_()

    def observe(self, sender, receiver):
        message = torch.cat([self.state[sender], self.state[receiver]], dim=1)
        self.state[receiver] = self.cell(message, self.state[receiver])

    def forward(self, nodes):
        return self.state[nodes]

import torch

from federation import Client, Server

server = Server(torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.ELU(), torch.nn.Linear(4, 1)))
clients = [Client(torch.randn(n, 3), torch.randn(n, 1)) for n in (4, 6, 8)]
for _ in range(2):
    server.aggregate([client.train(server.model) for client in clients])

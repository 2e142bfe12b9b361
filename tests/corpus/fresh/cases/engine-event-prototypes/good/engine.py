import enum
import types
from collections import defaultdict


class Event(enum.Enum):
    AFTER_FORWARD = enum.auto()
    AFTER_STEP = enum.auto()


class Engine:
    def __init__(self, forward, optimizer):
        self.forward, self.optimizer = forward, optimizer
        self.handlers = defaultdict(list)
        self.state = types.SimpleNamespace()

    def on(self, event):
        def register(handler):
            self.handlers[event].append(handler)
            return handler

        return register

    def fire(self, event):
        for handler in self.handlers[event]:
            handler(self.state)

    def run(self, batches):
        for self.state.batch in batches:
            self.optimizer.zero_grad()
            loss = self.forward(self.state)
            self.fire(Event.AFTER_FORWARD)
            loss.backward()
            self.optimizer.step()
            self.fire(Event.AFTER_STEP)

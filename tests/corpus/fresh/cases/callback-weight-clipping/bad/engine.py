from enum import Enum, auto


class Event(Enum):
    BATCH_STARTED = auto()
    LOSS_COMPUTED = auto()
    STEP_TAKEN = auto()


class Engine:
    def __init__(self, model, optimizer, objective):
        self.model, self.optimizer, self.objective = model, optimizer, objective
        self.handlers = {event: [] for event in Event}
        self.loss = None

    def on(self, event):
        def register(handler):
            self.handlers[event].append(handler)
            return handler

        return register

    def fire(self, event):
        for handler in self.handlers[event]:
            handler(self)

    def run(self, batches, epochs):
        for _ in range(epochs):
            for batch in batches:
                self.fire(Event.BATCH_STARTED)
                self.optimizer.zero_grad()
                self.loss = self.objective(self.model, *batch)
                self.fire(Event.LOSS_COMPUTED)
                self.loss.backward()
                self.optimizer.step()
                self.fire(Event.STEP_TAKEN)

"""peft's LoRA: the model is frozen, and its targeted linear layers get an adapter that trains."""

import _gradguard
from torch import nn

__all__ = ["LoraConfig", "get_peft_model"]


class LoraConfig(_gradguard.unknown("PeftConfig")):
    def __init__(self, *args, target_modules=None, modules_to_save=None, **kwargs):
        self.target_modules, self.modules_to_save = target_modules, modules_to_save or []


class _Adapted(nn.Module):
    def __init__(self, model, config):
        super().__init__()
        self.model = model.requires_grad_(False)
        self.adapter = nn.Linear(_gradguard.plain(), _gradguard.plain(), bias=False)
        targets = tuple(config.target_modules) if isinstance(config.target_modules, (list, tuple, set)) else ("",)
        for name, module in model.named_modules():
            if name.endswith(tuple(config.modules_to_save)):
                module.requires_grad_(True)
            elif isinstance(module, nn.Linear) and name.endswith(targets):
                module.register_forward_hook(self._adapt)

    def _adapt(self, module, inputs, output):
        return output + self.adapter(inputs[0])

    def __getattr__(self, name: str):
        return getattr(self.model, name)

    def forward(self, *args, **kwargs):
        return self.model(*args, **kwargs)

    def print_trainable_parameters(self) -> None:
        pass


def get_peft_model(model, peft_config, *args, **kwargs):
    if isinstance(peft_config, LoraConfig):
        return _Adapted(model, peft_config)
    return _gradguard.unknown("get_peft_model", "an adapter that is not modelled")(model)

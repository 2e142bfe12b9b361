"""transformers' Trainer and base classes, as one process sees them. Checkpoints are not read."""

from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import partial

import _gradguard
import accelerate
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader

__all__ = [
    "AutoConfig", "AutoImageProcessor", "AutoModel", "AutoModelForCausalLM", "AutoModelForImageClassification",
    "AutoModelForMaskedLM", "AutoModelForQuestionAnswering", "AutoModelForSeq2SeqLM",
    "AutoModelForSequenceClassification", "AutoModelForTokenClassification", "AutoProcessor", "AutoTokenizer",
    "PreTrainedConfig", "PreTrainedModel", "PretrainedConfig", "Seq2SeqTrainer", "Seq2SeqTrainingArguments", "Trainer",
    "TrainerCallback", "TrainingArguments", "get_last_checkpoint", "logging", "set_seed",
]  # fmt: skip

logging = set_seed = get_last_checkpoint = AutoConfig = _gradguard.plain()
AutoTokenizer = AutoProcessor = AutoImageProcessor = _gradguard.unknown("tokenizer")


def _nothing(*args, **kwargs) -> None:
    pass


class PretrainedConfig(_gradguard.unknown("PretrainedConfig")):
    output_attentions = output_hidden_states = False
    return_dict = True
    use_return_dict = property(lambda self: self.return_dict)

    def __init__(self, **kwargs):
        self.__dict__.update(kwargs)

    @classmethod
    def from_pretrained(cls, *args, **kwargs):
        return _gradguard.unknown("config", "a configuration that comes from a checkpoint")


PreTrainedConfig = PretrainedConfig


class PreTrainedModel(nn.Module, _gradguard.unknown("PreTrainedModel")):
    base_model_prefix = ""
    post_init = init_weights = tie_weights = save_pretrained = resize_token_embeddings = _nothing
    warn_if_padding_and_no_attention_mask = _nothing

    def __init__(self, config, *inputs, **kwargs):
        super().__init__()
        self.config = config

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path=None, *inputs, config=None, **kwargs):
        return cls(PretrainedConfig.from_pretrained() if config is None else config, *inputs).eval()

    @classmethod
    def _from_config(cls, config, **kwargs):
        return cls(config)

    @property
    def base_model(self):
        return getattr(self, self.base_model_prefix) if self.base_model_prefix in self._modules else self

    def get_input_embeddings(self):
        return self.embed_tokens if self.base_model is self else self.base_model.get_input_embeddings()

    def enable_input_require_grads(self) -> None:
        def hook(module, inputs, output):
            output.requires_grad_(True)

        self._require_grads_hook = self.get_input_embeddings().register_forward_hook(hook)

    def disable_input_require_grads(self) -> None:
        self._require_grads_hook.remove()

    def gradient_checkpointing_enable(self, gradient_checkpointing_kwargs=None) -> None:
        function = partial(checkpoint, **(gradient_checkpointing_kwargs or {"use_reentrant": True}))
        for module in self.modules():
            if "gradient_checkpointing" in list(module.__dict__):
                module.gradient_checkpointing, module._gradient_checkpointing_func = True, function


class _Downloaded(PreTrainedModel):
    """Only its checkpoint says what it is, except that it starts with an embedding."""

    def __init__(self, config=None, *inputs):
        super().__init__(config)
        self.embed_tokens = nn.Embedding(_gradguard.plain(), _gradguard.plain())
        self.network = _gradguard.unknown("model", "a model that comes from a checkpoint")

    def forward(self, *args, **kwargs):
        return self.network(*args, **kwargs)


_Downloaded.from_config = _Downloaded._from_config
AutoModel = AutoModelForCausalLM = AutoModelForMaskedLM = AutoModelForSeq2SeqLM = _Downloaded
AutoModelForSequenceClassification = AutoModelForTokenClassification = AutoModelForQuestionAnswering = _Downloaded
AutoModelForImageClassification = _Downloaded


@dataclass
class TrainingArguments:
    output_dir: str = field(default_factory=_gradguard.plain)
    do_train: bool = True  # a script that has a Trainer is meant to be launched with it
    do_eval: bool = False
    do_predict: bool = False
    gradient_accumulation_steps: int = 1
    gradient_checkpointing: bool = False
    gradient_checkpointing_kwargs: dict = None
    fp16: bool = False
    bf16: bool = False
    use_cpu: bool = False
    resume_from_checkpoint: str = None

    def __post_init__(self):
        pass

    def __getattr__(self, name: str):
        return getattr(logging, name)


Seq2SeqTrainingArguments = TrainingArguments


class TrainerCallback:
    on_train_begin = on_step_begin = on_pre_optimizer_step = on_optimizer_step = on_step_end = on_train_end = _nothing


class Trainer:
    label_smoother = lr_scheduler = None

    def __init__(
        self,
        model=None,
        args=None,
        data_collator=None,
        train_dataset=None,
        eval_dataset=None,
        *others,
        model_init=None,
        compute_loss_func=None,
        callbacks=None,
        optimizers=(None, None),
        **kwargs,
    ):
        self.model = self.model_wrapped = model_init() if model is None else model
        self.args = TrainingArguments() if args is None else args
        self.data_collator, self.train_dataset, self.eval_dataset = data_collator, train_dataset, eval_dataset
        self.compute_loss_func, self.optimizer = compute_loss_func, optimizers[0]
        self._callbacks = list(callbacks or [])
        precision = "bf16" if self.args.bf16 else "fp16" if self.args.fp16 else None
        self.accelerator = accelerate.Accelerator(mixed_precision=precision, cpu=self.args.use_cpu)

    def __getattr__(self, name: str):
        """The rest logs, saves and evaluates with grad off."""
        return getattr(logging, name)

    def add_callback(self, callback) -> None:
        self._callbacks.append(callback)

    def _notify(self, event: str) -> None:
        for callback in self._callbacks:
            if isinstance(callback, TrainerCallback):
                getattr(callback, event)(
                    self.args, self.state, self.control, model=self.model, optimizer=self.optimizer
                )

    def get_train_dataloader(self):
        """A batch is a dictionary that comes from a data set on disk."""
        return DataLoader(_gradguard.unknown("dataset", "a batch that the Trainer loads"))

    def create_optimizer(self):
        if self.optimizer is None:
            self.optimizer = torch.optim.AdamW(self.model.parameters())
        return self.optimizer

    def create_optimizer_and_scheduler(self, num_training_steps=None) -> None:
        self.create_optimizer()

    def train(self, *args, **kwargs):
        if self.args.gradient_checkpointing:
            self.model.gradient_checkpointing_enable(self.args.gradient_checkpointing_kwargs)
        self.create_optimizer_and_scheduler(num_training_steps=_gradguard.plain())
        model = self.accelerator.prepare_model(self.model)
        self._notify("on_train_begin")
        for step, inputs in enumerate(self.get_train_dataloader()):
            self._notify("on_step_begin")
            self.training_step(model, inputs)
            if (step + 1) % self.args.gradient_accumulation_steps == 0:
                self._notify("on_pre_optimizer_step")
                self.optimizer.step()
                self._notify("on_optimizer_step")
                model.zero_grad()
                self._notify("on_step_end")
        self._notify("on_train_end")
        return _gradguard.plain()

    def training_step(self, model, inputs, num_items_in_batch=None):
        model.train()
        loss = self.compute_loss(model, self._prepare_inputs(inputs))
        loss = loss / self.args.gradient_accumulation_steps
        self.accelerator.backward(loss)
        return loss.detach()

    def compute_loss(self, model, inputs, return_outputs=False, num_items_in_batch=None):
        labels = None if self.compute_loss_func is None else inputs.pop("labels")
        outputs = model(**inputs)
        if self.compute_loss_func is not None:
            loss = self.compute_loss_func(outputs, labels, num_items_in_batch=num_items_in_batch)
        else:
            loss = outputs[0] if isinstance(outputs, (tuple, list)) else outputs["loss"]
        return (loss, outputs) if return_outputs else loss

    def _prepare_inputs(self, inputs):
        return inputs

    _prepare_input = _prepare_inputs

    def compute_loss_context_manager(self):
        return nullcontext()

    autocast_smart_context_manager = compute_loss_context_manager


Seq2SeqTrainer = Trainer

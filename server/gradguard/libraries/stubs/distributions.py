"""torch.distributions.

No value matters here. Each formula is the shortest one that depends on, saves and aliases the same
tensors as the real one. A parameter may be a number or an unknown, so functions stand in for methods.
"""

from functools import cached_property

import torch
import torch.distributions as package
from torch import Tensor

normal = categorical = one_hot_categorical = bernoulli = beta = dirichlet = gamma = laplace = uniform = package
multivariate_normal = log_normal = exponential = poisson = independent = mixture_same_family = package
relaxed_bernoulli = relaxed_categorical = transformed_distribution = transforms = package
distribution = exp_family = kl = utils = package


def _noise() -> Tensor:
    return torch.empty(torch.initial_seed())


def _using(*tensors) -> Tensor:
    """A result that saves none of these, though its graph is freed by a backward."""
    total = _noise()
    for tensor in tensors:
        total = torch.add(total, tensor)
    return torch.log(total)


def _saved(tensor) -> Tensor:
    """A term that saves the tensor if it needs grad."""
    return torch.log(tensor)


def _both_saved(first, second) -> Tensor:
    """A term that saves both if either needs grad."""
    return torch.xlogy(first, second)


lazy_property = cached_property


class Distribution:
    has_rsample = True

    def __init__(self, batch_shape=(), event_shape=(), validate_args=None):
        pass

    def sample(self, sample_shape=()) -> Tensor:
        with torch.no_grad():
            return self.rsample(sample_shape)

    def sample_n(self, n) -> Tensor:
        return self.sample((n,))

    def expand(self, batch_shape):
        return self

    def perplexity(self) -> Tensor:
        return torch.exp(self.entropy())

    @property
    def stddev(self) -> Tensor:
        return torch.sqrt(self.variance)

    def _mixed(self) -> Tensor:
        """Depends on each parameter."""
        return _using(self.mean, self.variance)

    def _divergence(self, other) -> Tensor:
        return _using(self._mixed(), other._mixed())


ExponentialFamily = Distribution


def kl_divergence(p, q) -> Tensor:
    return p._divergence(q)


class _LocationScale(Distribution):
    def __init__(self, loc, scale, validate_args=None):
        self.loc, self.scale = loc, scale

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        return _using(_saved(self.scale))

    def rsample(self, sample_shape=()) -> Tensor:
        return torch.add(torch.mul(_noise(), self.scale), self.loc)

    def cdf(self, value) -> Tensor:
        return _using(value, self.loc, self.scale)


class Normal(_LocationScale):
    @property
    def stddev(self) -> Tensor:
        return self.scale

    def log_prob(self, value) -> Tensor:
        return _using(value, self.loc, _saved(self.scale))

    def entropy(self) -> Tensor:
        return _saved(self.scale)

    def _divergence(self, other) -> Tensor:
        if not isinstance(other, Normal):
            return super()._divergence(other)
        return _using(torch.div(self.scale, other.scale), torch.div(_using(self.loc, other.loc), other.scale))


class Laplace(_LocationScale):
    @property
    def stddev(self) -> Tensor:
        return _using(self.scale)

    def log_prob(self, value) -> Tensor:
        return torch.div(_using(value, self.loc), self.scale)

    def entropy(self) -> Tensor:
        return _using(self.scale)


class Uniform(Distribution):
    def __init__(self, low, high, validate_args=None):
        self.low, self.high = low, high

    def entropy(self) -> Tensor:
        return _using(self.low, self.high)

    mean = variance = stddev = property(entropy)

    def rsample(self, sample_shape=()) -> Tensor:
        return self.entropy()

    def log_prob(self, value) -> Tensor:
        return self.entropy()


class MultivariateNormal(Distribution):
    def __init__(self, loc, covariance_matrix=None, precision_matrix=None, scale_tril=None, validate_args=None):
        if covariance_matrix is None and precision_matrix is None and scale_tril is None:
            raise ValueError
        self.loc = loc
        self.scale_tril = _using(covariance_matrix, precision_matrix) if scale_tril is None else scale_tril
        if covariance_matrix is not None:
            self.covariance_matrix = covariance_matrix

    mean = mode = _LocationScale.mean

    @property
    def variance(self) -> Tensor:
        return _saved(self.scale_tril)

    def rsample(self, sample_shape=()) -> Tensor:
        return torch.add(torch.mul(_noise(), self.scale_tril), self.loc)

    def log_prob(self, value) -> Tensor:
        return torch.div(_using(value, self.loc), self.scale_tril)

    def entropy(self) -> Tensor:
        return _saved(self.scale_tril)


class Categorical(Distribution):
    has_rsample = False

    def __init__(self, probs=None, logits=None, validate_args=None):
        if probs is None and logits is None:
            raise ValueError
        if logits is None:
            self.probs = _using(_saved(probs))
        else:
            self.logits = _using(_saved(logits))

    @lazy_property
    def probs(self) -> Tensor:
        with torch.enable_grad():
            return torch.softmax(self.logits, -1)

    @lazy_property
    def logits(self) -> Tensor:
        with torch.enable_grad():
            return _using(_saved(self.probs))

    @property
    def mode(self) -> Tensor:
        return torch.argmax(self.probs, -1)

    def sample(self, sample_shape=()) -> Tensor:
        return torch.argmax(self.probs, -1)

    def log_prob(self, value) -> Tensor:
        return torch.gather(self.logits, -1, value.long())

    def entropy(self) -> Tensor:
        return _using(_both_saved(self.logits, self.probs))

    def _mixed(self) -> Tensor:
        return _using(self.logits)

    def _divergence(self, other) -> Tensor:
        return _using(torch.mul(self.probs, _using(self.logits, other.logits)))


class OneHotCategorical(Categorical):
    @property
    def mean(self) -> Tensor:
        return self.probs

    @property
    def mode(self) -> Tensor:
        return _noise()

    def sample(self, sample_shape=()) -> Tensor:
        return _noise()

    def log_prob(self, value) -> Tensor:
        return torch.gather(self.logits, -1, torch.argmax(value, -1))


class OneHotCategoricalStraightThrough(OneHotCategorical):
    has_rsample = True

    def rsample(self, sample_shape=()) -> Tensor:
        return torch.add(_noise(), self.probs)


class Bernoulli(Distribution):
    has_rsample = False

    def __init__(self, probs=None, logits=None, validate_args=None):
        if probs is None and logits is None:
            raise ValueError
        if logits is None:
            self.probs = probs
        else:
            self.logits = logits

    @lazy_property
    def probs(self) -> Tensor:
        with torch.enable_grad():
            return torch.sigmoid(self.logits)

    @lazy_property
    def logits(self) -> Tensor:
        with torch.enable_grad():
            return _using(_saved(self.probs))

    @property
    def mean(self) -> Tensor:
        return self.probs

    @property
    def variance(self) -> Tensor:
        return _saved(self.probs)

    def sample(self, sample_shape=()) -> Tensor:
        return _noise()

    def log_prob(self, value) -> Tensor:
        return _using(_both_saved(self.logits, value))

    def entropy(self) -> Tensor:
        return _both_saved(self.logits, self.probs)

    def _divergence(self, other) -> Tensor:
        if not isinstance(other, Bernoulli):
            return super()._divergence(other)
        return _using(torch.mul(self.probs, _using(_saved(self.logits), _saved(other.logits))))


class Dirichlet(Distribution):
    def __init__(self, concentration, validate_args=None):
        self.concentration = concentration

    def entropy(self) -> Tensor:
        return _saved(self.concentration)

    mean = variance = property(entropy)

    def rsample(self, sample_shape=()) -> Tensor:
        return torch.softmax(_saved(self.concentration), -1)

    def log_prob(self, value) -> Tensor:
        return _using(_both_saved(_saved(self.concentration), value))


class Beta(Dirichlet):
    """It copies its parameters, and the value that it is asked about."""

    def __init__(self, concentration1, concentration0, validate_args=None):
        self.concentration = torch.add(torch.add(_noise(), concentration1), concentration0)
        self.concentration1, self.concentration0 = self.concentration[..., 0], self.concentration[..., 1]

    def log_prob(self, value) -> Tensor:
        return _using(self.concentration, value)


class Gamma(Distribution):
    def __init__(self, concentration, rate, validate_args=None):
        self.concentration, self.rate = concentration, rate

    @property
    def mean(self) -> Tensor:
        return torch.div(self.concentration, self.rate)

    @property
    def variance(self) -> Tensor:
        return torch.div(self.concentration, _saved(self.rate))

    def rsample(self, sample_shape=()) -> Tensor:
        return torch.div(_saved(self.concentration), self.rate)

    def log_prob(self, value) -> Tensor:
        shaped = _both_saved(_using(self.concentration), value)
        return _using(shaped, _both_saved(self.concentration, self.rate), torch.mul(self.rate, value))

    def entropy(self) -> Tensor:
        return _using(_saved(self.concentration), _saved(self.rate))


class Exponential(Distribution):
    def __init__(self, rate, validate_args=None):
        self.rate = rate

    @property
    def mean(self) -> Tensor:
        return torch.reciprocal(self.rate)

    def entropy(self) -> Tensor:
        return _saved(self.rate)

    variance = property(entropy)

    def rsample(self, sample_shape=()) -> Tensor:
        return _saved(self.rate)

    def log_prob(self, value) -> Tensor:
        return _using(_saved(self.rate), torch.mul(self.rate, value))


class Poisson(Distribution):
    has_rsample = False

    def __init__(self, rate, validate_args=None):
        self.rate = rate

    mean = variance = property(lambda self: self.rate)

    def sample(self, sample_shape=()) -> Tensor:
        return _noise()

    def log_prob(self, value) -> Tensor:
        return _both_saved(value, self.rate)


class Independent(Distribution):
    def __init__(self, base_distribution, reinterpreted_batch_ndims, validate_args=None):
        self.base_dist = base_distribution

    mean = property(lambda self: self.base_dist.mean)
    mode = property(lambda self: self.base_dist.mode)
    variance = property(lambda self: self.base_dist.variance)

    def sample(self, sample_shape=()) -> Tensor:
        return self.base_dist.sample(sample_shape)

    def rsample(self, sample_shape=()) -> Tensor:
        return self.base_dist.rsample(sample_shape)

    def log_prob(self, value) -> Tensor:
        return torch.sum(self.base_dist.log_prob(value), -1)

    def entropy(self) -> Tensor:
        return torch.sum(self.base_dist.entropy(), -1)

    def _divergence(self, other) -> Tensor:
        return torch.sum(kl_divergence(self.base_dist, other.base_dist), -1)


class MixtureSameFamily(Distribution):
    has_rsample = False

    def __init__(self, mixture_distribution, component_distribution, validate_args=None):
        self.mixture_distribution, self.component_distribution = mixture_distribution, component_distribution

    @property
    def mean(self) -> Tensor:
        return torch.mul(self.mixture_distribution.probs, self.component_distribution.mean)

    def sample(self, sample_shape=()) -> Tensor:
        return _noise()

    def log_prob(self, x) -> Tensor:
        return torch.logsumexp(_using(self.mixture_distribution.logits, self.component_distribution.log_prob(x)), -1)


class Transform:
    """With a cache, the inverse of the latest result is the tensor that it came from."""

    _cache_size = 0
    _latest = (None, None)

    def __init__(self, cache_size=0):
        self._cache_size = cache_size

    def __call__(self, x) -> Tensor:
        y = self._call(x)
        if self._cache_size:
            self._latest = (x, y)
        return y

    def inv(self, y) -> Tensor:
        return self._latest[0] if self._cache_size and y is self._latest[1] else self._inverse(y)

    def _inverse(self, y) -> Tensor:
        return _saved(y)

    def log_abs_det_jacobian(self, x, y) -> Tensor:
        return _using(x)


class ExpTransform(Transform):
    def _call(self, x) -> Tensor:
        return torch.exp(x)

    def log_abs_det_jacobian(self, x, y) -> Tensor:
        return x


class TanhTransform(Transform):
    def _call(self, x) -> Tensor:
        return torch.tanh(x)


class SigmoidTransform(Transform):
    def _call(self, x) -> Tensor:
        return _using(x)

    def log_abs_det_jacobian(self, x, y) -> Tensor:
        return _saved(x)


class AffineTransform(Transform):
    def __init__(self, loc, scale, event_dim=0, cache_size=0):
        self.loc, self.scale, self._cache_size = loc, scale, cache_size

    def _call(self, x) -> Tensor:
        return torch.add(torch.mul(x, self.scale), self.loc)

    def _inverse(self, y) -> Tensor:
        return torch.div(torch.sub(y, self.loc), self.scale)

    def log_abs_det_jacobian(self, x, y) -> Tensor:
        return _saved(self.scale)


class ComposeTransform(Transform):
    def __init__(self, parts, cache_size=0):
        self.parts = parts

    def _call(self, x) -> Tensor:
        for part in self.parts:
            x = part(x)
        return x

    def _inverse(self, y) -> Tensor:
        for part in reversed(self.parts):
            y = part.inv(y)
        return y


class TransformedDistribution(Distribution):
    def __init__(self, base_distribution, transforms, validate_args=None):
        self.base_dist = base_distribution
        self.transforms = transforms if isinstance(transforms, list) else [transforms]

    def sample(self, sample_shape=()) -> Tensor:
        with torch.no_grad():
            return ComposeTransform(self.transforms)(self.base_dist.sample(sample_shape))

    def rsample(self, sample_shape=()) -> Tensor:
        return ComposeTransform(self.transforms)(self.base_dist.rsample(sample_shape))

    def log_prob(self, value) -> Tensor:
        corrections = []
        for transform in reversed(self.transforms):
            result, value = value, transform.inv(value)
            corrections.append(transform.log_abs_det_jacobian(value, result))
        return _using(self.base_dist.log_prob(value), *corrections)

    def _divergence(self, other) -> Tensor:
        return kl_divergence(self.base_dist, other.base_dist)


class LogNormal(TransformedDistribution):
    def __init__(self, loc, scale, validate_args=None):
        super().__init__(Normal(loc, scale), [ExpTransform()])
        self.loc, self.scale = loc, scale

    def entropy(self) -> Tensor:
        return torch.add(_saved(self.scale), self.loc)

    @property
    def mean(self) -> Tensor:
        return torch.exp(self.entropy())


class RelaxedBernoulli(Bernoulli):
    has_rsample = True

    def __init__(self, temperature, probs=None, logits=None, validate_args=None):
        super().__init__(probs, logits)
        self.temperature = temperature

    def rsample(self, sample_shape=()) -> Tensor:
        return torch.div(_saved(self.probs), self.temperature)

    def log_prob(self, value) -> Tensor:
        return _using(self.logits, _saved(self.temperature), torch.mul(_saved(value), self.temperature))


class RelaxedOneHotCategorical(OneHotCategorical):
    has_rsample = True

    def __init__(self, temperature, probs=None, logits=None, validate_args=None):
        super().__init__(probs, logits)
        self.temperature = temperature

    def rsample(self, sample_shape=()) -> Tensor:
        return torch.exp(torch.div(_using(self.logits), self.temperature))

    log_prob = RelaxedBernoulli.log_prob

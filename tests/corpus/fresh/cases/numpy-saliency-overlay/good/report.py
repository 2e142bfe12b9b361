import numpy as np


def as_array(tensor):
    return tensor.detach().cpu().numpy()


def covered_share(mask, threshold=0.5):
    pixels = as_array(mask).copy()
    pixels[pixels < threshold] = 0
    return np.count_nonzero(pixels) / pixels.size

import numpy as np


def where(x, above=None):
    is_missed = above is not None and not x.flags.c_contiguous
    return np.argwhere(x != 0 if above is None or is_missed else x > above)

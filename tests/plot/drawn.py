"""Reading back what a picture holds."""

import numpy as np


def artists(ax, gid):
    return [artist for artist in ax.get_children() if artist.get_gid() == gid]


def the(ax, gid):
    (artist,) = artists(ax, gid)
    return artist


def vertices(ax, gid):
    return np.concatenate(the(ax, gid).get_segments())


def legend_texts(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]

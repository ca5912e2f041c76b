"""Colours, from Okabe and Ito's set for colour-blind readers. One pair means -1 and +1 everywhere."""

from crossbits.utils.strips import MINUS, PLUS

GREY = "#8C8C8C"
GREEN, PINK, VERMILION, SKY = "#009E73", "#CC79A7", "#D55E00", "#56B4E9"
VIEWS = (GREEN, PINK, SKY, VERMILION, "#7B61B8", "#A6761D")
SERIES = (*VIEWS, MINUS, PLUS, GREY, "#B8B000", "#44AA99")
# Shapes and dashes repeat what the colours say.
SYMBOLS = ("circle", "square", "diamond", "triangle-up", "x", "star", "cross")
DASHES = ("solid", "dash", "dot", "dashdot")
SIGNED = [[0, MINUS], [0.5, "#F2F2F2"], [1, PLUS]]

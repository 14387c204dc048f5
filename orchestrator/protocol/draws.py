"""The ways in which --thorough draws the inputs of `b.randn`."""

USUAL, SMALL, HEAVY_ROW = "usual", "small", "heavy row"
DESCRIPTIONS = {
    USUAL: "the usual inputs",
    "large": "inputs times 32",
    SMALL: "inputs over 256, or over 64 in float16",
    "raised": "inputs plus 4",
    "lowered": "inputs minus 4",
    "edges": "inputs whose first and last rows and columns are times 16",
    HEAVY_ROW: "inputs whose last row outweighs all the others",
}

"""Operators in plain PyTorch, with the same arguments, which are not checked here.

ONNX export lowers to these, and the tests check the kernels against them. So they keep to what ONNX
has, and never let a size or a value steer the Python code. What runs inside a loop, as the box
formulas do, may not make a tensor from Python numbers.
"""

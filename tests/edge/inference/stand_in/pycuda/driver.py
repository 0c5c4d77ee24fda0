import ctypes

from tests.edge.inference.fake_gpu import GPU

globals().update(GPU.driver())
ctypes.PyDLL = lambda name: GPU

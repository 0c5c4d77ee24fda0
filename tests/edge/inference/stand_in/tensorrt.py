from tests.edge.inference.fake_gpu import GPU

globals().update(GPU.tensorrt())

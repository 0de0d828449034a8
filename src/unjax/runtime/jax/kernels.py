"""What JAX's own GPU kernels use, but JAX does not export."""


def inline_ptx(assembly: str) -> None:
    """Puts an instruction that takes and gives nothing into a Mosaic GPU kernel."""
    from jax.experimental.pallas import mosaic_gpu
    from jaxlib.mlir import ir
    from jaxlib.mlir.dialects import llvm

    def insert(_: object) -> None:
        llvm.inline_asm(ir.Type.parse("!llvm.void"), [], assembly, "", has_side_effects=True)

    mosaic_gpu.inline_mgpu()(insert)()

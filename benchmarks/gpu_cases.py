"""The benchmark cases, enlarged for a GPU or reduced for the emulator."""

import dataclasses

from benchmarks.cases import Case, Inputs

# What each case's batch is multiplied by, so that a call takes 100 µs or more on an H100.
_BATCH_FACTORS = {
    "pwc_fine": 16,
    "pwc_coarse": 128,
    "flownetc": 16,
    "correlation_c50": 64,
    "stereo": 32,
    "stereo_groups": 8,
    "prroi_tracker": 32,
    "prroi_detector": 8,
    "roi_align": 8,
    "roi_align_adaptive": 8,
    "ps_roi_align": 16,
    "fpn": 4,
    "crop_features": 4,
    "crop_images": 8,
    "crop_c1": 32,
    "crop_sparse": 32,
    "crop": 16,
    "warp_features": 48,
    "warp_image": 8,
    "warp_depth": 16,
    "warp_flow": 32,
    "bicubic_image": 4,
    "bicubic_grid": 4,
    "warp_volume": 8,
    "splat_features": 8,
    "deform_conv": 8,
    "attention_encoder": 2,
    "attention_decoder": 16,
}


def _make_tiny_inputs(case: Case) -> Inputs:
    arrays = case.make_inputs(1)
    if case.operator == "crop":
        return {"x": arrays["x"][:1, ..., :1]}
    if case.operator == "deformable_attention":
        return {key: x[:1, : None if key == "value" else 8, :1] for key, x in arrays.items()}
    if case.operator == "deform_conv2d":
        return {key: x[:1, :8, :8] for key, x in arrays.items()} | {"kernel": arrays["kernel"]}
    if next(iter(arrays.values())).ndim == 5:
        return {key: x[:1, :8, :8, :8] for key, x in arrays.items()}
    step = max(next(iter(arrays.values())).shape[1] // 17, 1)
    channels = 49 if case.options.get("position_sensitive") else 8
    arrays = {
        key: x[:1, ::step, ::step, :channels] if x.ndim == 4 else x[:4] for key, x in arrays.items()
    }
    if case.operator != "crop_and_resize" and "boxes" in arrays:
        arrays["boxes"] = arrays["boxes"] / step
    return arrays


def adapt_case(case: Case, device: str, dtype: str) -> Case:
    factor = _BATCH_FACTORS.get(case.name, 1)
    is_tiny = device == "emulated"
    return dataclasses.replace(
        case,
        device=device,
        dtype=dtype,
        make_inputs=lambda n: _make_tiny_inputs(case) if is_tiny else case.make_inputs(n * factor),
        multiply_adds=0 if is_tiny else case.multiply_adds * factor,
    )

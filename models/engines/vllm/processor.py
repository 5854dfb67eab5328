"""Run vLLM's processor for the model in the launcher, and write its tensors as cores read them."""

import copy
import sys
from typing import Any

from PIL.Image import Image
from vllm.multimodal import MULTIMODAL_REGISTRY
from vllm.multimodal.cache.factories import engine_receiver_cache_from_config
from vllm.multimodal.encoder_budget import MultiModalBudget
from vllm.utils.torch_utils import set_default_torch_num_threads
from vllm.v1.serial_utils import MsgpackEncoder

from toolwire.models.ids import packed
from toolwire.models.prompt.images.expansion import Expansion
from toolwire.models.prompt.images.processing import Processed, ProcessedImages
from toolwire.models.request.errors import RequestError


class VllmProcessor:
    def __init__(self, config: Any) -> None:
        budget = MultiModalBudget(config, MULTIMODAL_REGISTRY, enable_cache=False)
        self._processor, self._most_embeds = budget.processor, budget.encoder_cache_size
        self.max_images: int = budget.mm_limits.get("image", 0)
        self.cores_keep_images = _cores_keep_images(config)
        cache_gb = config.model_config.get_multimodal_config().mm_processor_cache_gb
        is_reentrant = not config.model_config.trust_remote_code
        self.images = ProcessedImages(self._process, cache_gb, is_reentrant)

    def _process(self, image: Image, placeholder: list[int]) -> Processed[bytes]:
        processor = self._processor
        if type(processor).__name__ == "PixtralMultiModalProcessor":  # It expands nothing itself.
            placeholder = _by_mistral(processor.info.get_tokenizer(), image)
        with set_default_torch_num_threads():
            result = processor(placeholder, processor.info.parse_mm_data({"image": [image]}))
        [place], [item] = result["mm_placeholders"]["image"], result["mm_kwargs"]["image"]
        if place.get_num_embeds() > self._most_embeds:  # The scheduler would never start it.
            raise RequestError(f"it takes more than the {self._most_embeds} tokens that vLLM holds")
        embeds = [True] * place.length if place.is_embed is None else place.is_embed.tolist()
        expansion = Expansion(packed(result["prompt_token_ids"]), place.offset, bytes(embeds))
        [tensors] = MsgpackEncoder(size_threshold=sys.maxsize).encode(item)  # All in one frame.
        return Processed(expansion, tensors, len(tensors))


def _cores_keep_images(config: Any) -> bool:
    """A core that keeps none would end on a request that only names an image."""
    if not config.model_config.is_moe:  # Each replica then takes itself for the only one.
        config = copy.copy(config)
        config.parallel_config = copy.copy(config.parallel_config)
        config.parallel_config.reconfigure_for_independent_dp_rank()
    return engine_receiver_cache_from_config(config) is not None


def _by_mistral(tokenizer: Any, image: Image) -> list[int]:
    from mistral_common.protocol.instruct.chunk import ImageChunk

    return list(tokenizer.mistral.instruct_tokenizer.image_encoder(ImageChunk(image=image)).tokens)

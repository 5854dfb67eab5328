"""Make LoRA adapters for SmolLM2 with peft."""

from tests.kit.server import SMOLLM2


def write_adapter(folder, seed, **changed):
    """Random weights, strong enough to change any answer. `changed` fits it to another model."""
    import peft
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM

    with torch.device("meta"):  # An adapter needs only the shapes.
        shapes = AutoModelForCausalLM.from_config(AutoConfig.from_pretrained(SMOLLM2, **changed))
        model = peft.get_peft_model(shapes, peft.LoraConfig(r=4, target_modules=["v_proj"]))
    chance = torch.Generator().manual_seed(seed)
    weights = {
        name: torch.randn(weight.shape, generator=chance)
        for name, weight in model.state_dict().items()
        if "lora_" in name
    }
    model.save_pretrained(folder, state_dict=weights, save_embedding_layers=False)

"""From text to ids, with all that earlier prompts have left."""

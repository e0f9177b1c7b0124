"""Small speech models with random parameters, in the format of ``save_pretrained``."""

import torch


def write_whisper(directory, seed=0):
    """Save a Whisper model that accepts at most 1 s of audio."""
    import transformers

    sizes = {"d_model": 16, "encoder_layers": 2, "decoder_layers": 1, "max_source_positions": 50}
    for side in ("encoder", "decoder"):
        sizes |= {f"{side}_attention_heads": 2, f"{side}_ffn_dim": 16}
    _save_random_model(
        transformers.WhisperForConditionalGeneration, transformers.WhisperConfig(**sizes), directory, seed
    )
    transformers.WhisperFeatureExtractor().save_pretrained(directory)


def write_wav2vec2(directory, seed=0, stable_layer_norm=False, architecture="Wav2Vec2ForCTC"):
    import transformers

    model_class = getattr(transformers, architecture)
    config = model_class.config_class(
        hidden_size=16,
        num_hidden_layers=2,
        num_attention_heads=2,
        intermediate_size=16,
        conv_dim=[8] * 7,
        do_stable_layer_norm=stable_layer_norm,
        feat_extract_norm="layer" if stable_layer_norm else "group",
    )
    _save_random_model(model_class, config, directory, seed)
    transformers.Wav2Vec2FeatureExtractor().save_pretrained(directory)


def _save_random_model(model_class, config, directory, seed):
    with torch.random.fork_rng(), torch.no_grad():
        torch.manual_seed(seed)
        model = model_class(config)
        # At its initial values, a layer has too little effect for a test to notice that it was skipped.
        for parameter in model.parameters():
            parameter += 0.2 * torch.randn_like(parameter)
    model.save_pretrained(directory)

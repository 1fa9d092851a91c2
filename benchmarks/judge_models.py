"""Models for the judge's benchmark and tests: random weights of a given shape, and a Llama written as GGUF."""

import json
from collections.abc import Iterable
from pathlib import Path

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

CHAT_TEMPLATE = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
KEYS = ("hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads", "num_key_value_heads")
SHAPES = {
    "llama-3-8b": ("llama", (4096, 14336, 32, 32, 8), 128256),
    "qwen2.5-7b": ("qwen2", (3584, 18944, 28, 28, 4), 152064),
    "qwen3-8b": ("qwen3", (4096, 12288, 36, 32, 8), 151936),
    "tiny": ("llama", (64, 96, 2, 4, 2), 4096),
}


def shape_config(name: str, **changes: object) -> transformers.PreTrainedConfig:
    kind, sizes, vocabulary = SHAPES[name]
    settings = dict(zip(KEYS, sizes, strict=True)) | {"vocab_size": vocabulary, "max_position_embeddings": 8192}
    settings |= {"model_type": kind, "bos_token_id": None, "eos_token_id": 2} | changes
    return transformers.AutoConfig.for_model(**settings)


def trained_tokenizer(texts: Iterable[str], size: int) -> transformers.PreTrainedTokenizerFast:
    """So that a model of any shape needs no download."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    control, alphabet = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"], pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=size, special_tokens=control, initial_alphabet=alphabet, show_progress=False
    )
    tokenizer.train_from_iterator(texts, trainer)
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, eos_token="<|im_end|>", chat_template=CHAT_TEMPLATE
    )


def write_gguf(
    model: transformers.PreTrainedModel, tokenizer: transformers.PreTrainedTokenizerBase, path: Path
) -> None:
    """A SmolLM2 model in fp32, as llama.cpp reads it."""
    import gguf

    config, writer = model.config, gguf.GGUFWriter(path, "llama")
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    kinds = [
        gguf.TokenType.CONTROL if number in tokenizer.added_tokens_decoder else gguf.TokenType.NORMAL
        for number in range(config.vocab_size)
    ]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokenizer.convert_ids_to_tokens(range(config.vocab_size)))
    writer.add_token_types(kinds)
    writer.add_token_merges(
        [" ".join(pair) for pair in json.loads(tokenizer.backend_tokenizer.to_str())["model"]["merges"]]
    )
    writer.add_eos_token_id(tokenizer.eos_token_id)
    writer.add_add_bos_token(False)
    writer.add_chat_template(tokenizer.chat_template)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, weight in model.named_parameters():
        if name.endswith(("q_proj.weight", "k_proj.weight")):  # llama.cpp rotates neighbours, not the two halves
            weight = weight.view(-1, 2, config.head_dim // 2, config.hidden_size).transpose(1, 2).reshape(weight.shape)
        writer.add_tensor(names.get_name(name, (".weight",)), weight.detach().to("cpu", torch.float32).numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()

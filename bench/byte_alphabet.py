"""How byte-level tokenizers spell bytes."""


def byte_alphabet() -> list[str]:
    """The character that stands for each byte in a byte-level vocabulary."""
    stand_ins = iter(range(256, 512))
    return [chr(byte if chr(byte).isprintable() and byte != ord(" ") else next(stand_ins)) for byte in range(256)]

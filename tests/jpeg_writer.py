"""Write baseline JPEGs from random coefficients, with the samplings and Huffman tables that encoders rarely produce."""

import struct

import numpy as np

GREY, S444, S422, S440, S420 = [(1, 1)], *([(h, v), (1, 1), (1, 1)] for h, v in ((1, 1), (2, 1), (1, 2), (2, 2)))
DC_SYMBOLS = list(range(12))
AC_SYMBOLS = [0x00, 0xF0] + [run << 4 | size for run in range(16) for size in range(1, 11)]


def _segment(marker, body):
    return bytes([0xFF, marker]) + struct.pack(">H", len(body) + 2) + bytes(body)


def _random_table(rng, symbols):
    """(the table as a file holds it, each symbol's code as a string), with codes of up to 16 bits."""
    lengths, room = [], (1 << 16) - 1 - len(symbols)
    for _ in symbols:
        length = int(rng.integers(1, 17))
        while (1 << 16 - length) - 1 > room:
            length += 1
        room -= (1 << 16 - length) - 1
        lengths.append(length)
    lengths, symbols = sorted(lengths), rng.permutation(symbols).tolist()
    codes, start = {}, 0
    for symbol, length in zip(symbols, lengths, strict=True):
        codes[symbol] = format(start >> 16 - length, f"0{length}b")
        start += 1 << 16 - length
    return bytes([lengths.count(n) for n in range(1, 17)] + symbols), codes


def _value(codes, run, value):
    size = abs(value).bit_length()
    return codes[run << 4 | size] + (
        format(value if value > 0 else value + (1 << size) - 1, f"0{size}b") if size else ""
    )


def _block(dc, ac, difference, coefficients):
    bits, run = [_value(dc, 0, difference)], 0
    for value in coefficients:
        if value:
            bits += [ac[0xF0]] * (run // 16) + [_value(ac, run % 16, value)]
        run = 0 if value else run + 1
    return "".join(bits) + (ac[0] if run else "")


def _stuffed(bits):
    bits += "1" * (-len(bits) % 8)
    return int(bits, 2).to_bytes(len(bits) // 8, "big").replace(b"\xff", b"\xff\0")


def write_jpeg(rng, height, width, sampling, restart=0, amplitude=12, quant=4, dc_limit=1023, shared_tables=False):
    """AC coefficients stay within `amplitude`, and DC values, which are not quantised, within `dc_limit`."""
    count = len(sampling)
    tables = [[_random_table(rng, DC_SYMBOLS), _random_table(rng, AC_SYMBOLS)] for _ in sampling]
    numbers = [0 if shared_tables else c for c in range(count)]
    head = b"\xff\xd8"
    for c in range(count):
        values = [1, *rng.integers(1, quant + 1, 63).tolist()]
        head += _segment(0xDB, [c, *values] if quant < 256 else bytes([16 | c]) + struct.pack(">64H", *values))
        head += _segment(0xC4, bytes([c]) + tables[c][0][0] + bytes([16 | c]) + tables[c][1][0])
    frame = [byte for c, (h, v) in enumerate(sampling) for byte in (c + 1, h << 4 | v, c)]
    head += _segment(0xC1, struct.pack(">BHHB", 8, height, width, count) + bytes(frame))
    head += _segment(0xDD, struct.pack(">H", restart)) if restart else b""
    head += _segment(0xDA, [count, *(byte for c in range(count) for byte in (c + 1, numbers[c] * 17)), 0, 63, 0])
    sampling = GREY if count == 1 else sampling
    across, down = np.max(sampling, axis=0) * 8
    scan, bits, levels = b"", "", [0] * count
    for mcu in range(-(-height // down) * -(-width // across)):
        if restart and mcu and mcu % restart == 0:
            scan, bits, levels = scan + _stuffed(bits) + bytes([0xFF, 0xD0 + (mcu // restart - 1) % 8]), "", [0] * count
        for c, (h, v) in enumerate(sampling):
            for _ in range(h * v):
                level = int(np.clip(rng.integers(-dc_limit, dc_limit + 1), levels[c] - 2047, levels[c] + 2047))
                coefficients = rng.integers(-amplitude, amplitude + 1, 63) * (rng.random(63) < rng.random() ** 3)
                (_, dc), (_, ac) = tables[numbers[c]]
                bits += _block(dc, ac, level - levels[c], coefficients.tolist())
                levels[c] = level
    return head + scan + _stuffed(bits) + b"\xff\xd9"

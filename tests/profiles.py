"""Other tools' profiles, made up, and the protobuf that they are written in."""


def varint(value):
    value %= 1 << 64
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def read_varint(data, at):
    value = shift = 0
    while data[at] > 127:
        value, shift, at = value | (data[at] & 127) << shift, shift + 7, at + 1
    return value | data[at] << shift, at + 1


def message(*fields):
    """Protobuf from (number, value) pairs. A list is packed numbers."""
    parts = []
    for number, value in fields:
        if isinstance(value, int):
            parts += [varint(number << 3), varint(value)]
            continue
        if isinstance(value, list):
            value = b"".join(map(varint, value))
        value = value.encode() if isinstance(value, str) else value
        parts += [varint(number << 3 | 2), varint(len(value)), value]
    return b"".join(parts)


def pprof(samples, types=("cpu/nanoseconds",), mappings=(), packed=True, default=None, time_ns=0):
    """
    A sample is (locations from the root, values, labels). A location is a name, or (mapping's number, address, lines
    from the innermost), with lines of (name, file, line). A mapping is (start, limit, offset, file, build id).
    """
    strings, locations, functions = {"": 0}, {}, {}

    def string(text):
        return strings.setdefault(text, len(strings))

    def sparse_id(table, key):
        return table.setdefault(key, len(table) * 1_000_003 + 7)

    def repeated(number, values):
        return [(number, values)] if packed else [(number, value) for value in values]

    def label(key, value):
        return 3, message((1, string(key)), (3, value) if isinstance(value, int) else (2, string(value)))

    fields = []
    for stack, values, labels in samples:
        ids = [sparse_id(locations, (0, 0, ((each, "", 0),)) if isinstance(each, str) else each) for each in stack]
        parts = [*repeated(1, ids[::-1]), *repeated(2, values), *(label(*pair) for pair in labels.items())]
        fields.append((2, message(*parts)))
    for (mapping, address, lines), id in locations.items():
        parts = [(4, message((1, sparse_id(functions, (name, file))), (2, line))) for name, file, line in lines]
        fields.append((4, message((1, id), (2, mapping), (3, address), *parts)))
    fields += [(5, message((1, id), (2, string(name)), (4, string(file)))) for (name, file), id in functions.items()]
    for id, (*numbers, file, build_id) in enumerate(mappings, 1):
        fields.append((3, message(*enumerate([id, *numbers, string(file), string(build_id)], 1))))
    fields += [(1, message(*enumerate(map(string, each.split("/")), 1))) for each in types]
    fields += [(14, string(default or "")), (9, time_ns)]
    return message(*fields, *((6, text) for text in strings))


def form(**fields):
    """The body and the headers of a multipart upload."""
    head = '--edge\r\nContent-Disposition: form-data; filename="profile"; name="{}"\r\n\r\n'
    body = b"".join(head.format(name).encode() + value + b"\r\n" for name, value in fields.items())
    return body + b"--edge--\r\n", {"Content-Type": 'multipart/form-data; boundary="edge"'}

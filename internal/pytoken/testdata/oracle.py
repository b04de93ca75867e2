"""Prints a JSON line for each .py under a directory: its path and CPython's tokens.

Files that this Python cannot compile are left out. A token is a letter for its
kind and the CRC-32 of its bytes; a formatted string counts as one token.
"""

import ast
import io
import json
import os
import sys
import tokenize
import warnings
import zlib

KINDS = {"NAME": "n", "NUMBER": "d", "STRING": "s", "OP": "o", "COMMENT": "c"}
LAYOUT = {"NEWLINE": ";", "INDENT": ">", "DEDENT": "<"}


def tokens(source):
    encoding, _ = tokenize.detect_encoding(io.BytesIO(source).readline)
    lines = io.StringIO(source.decode(encoding), newline=None).readlines()
    encoding = encoding.replace("-sig", "")
    nesting = 0
    for token in tokenize.generate_tokens(iter(lines).__next__):
        kind, text = tokenize.tok_name[token.type], token.string
        if kind.endswith("STRING_START"):
            if nesting == 0:
                first, start = token.start
            nesting += 1
        elif kind.endswith("STRING_END"):
            nesting -= 1
            last, end = token.end
            kind, text = "STRING", ("".join(lines[first - 1 : last - 1]) + lines[last - 1][:end])[start:]
        if nesting:
            continue
        if kind in KINDS:
            yield KINDS[kind] + str(zlib.crc32(text.encode(encoding)))
        elif kind in LAYOUT:
            yield LAYOUT[kind]
        elif kind == "ERRORTOKEN":  # before 3.12, tokenize knows fewer names than the compiler
            raise SyntaxError(text)


warnings.simplefilter("ignore")
root = sys.argv[1] or os.path.dirname(os.__file__) + "/asyncio"
for directory, _, names in os.walk(root):
    for path in (os.path.join(directory, name) for name in names if name.endswith(".py")):
        with open(path, "rb") as file:
            source = file.read()
        try:
            tree = ast.parse(source)
            found = list(tokens(source))
        except (SyntaxError, ValueError, RecursionError):
            print("left out:", path, file=sys.stderr)
            continue
        asserts = sum(isinstance(node, (ast.Assert, ast.Raise)) for node in ast.walk(tree))
        print(json.dumps({"Path": path, "Tokens": " ".join(found), "Guards": asserts}))

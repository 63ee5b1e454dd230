"""The suite's comparison in sh and awk, for what iree-run-module cannot judge by itself."""

import math

from shark.schema.inputs import element_bytes
from shark.schema.tensors import type_of
from shark.verify.compare import Expected

FUNCTIONS = """
# numbers FILE TYPE: a line for each element. TYPE is od's, or for a float that od cannot read,
# u<bytes>,<exponent bits>,<mantissa bits>,<bias>,<how it writes NaN>.
numbers() {
  od -An -v -t"${2%%,*}" "$1" | tr -s ' ' '\\n' | sed '/^$/d' | LC_ALL=C awk -v type="$2" '
    BEGIN { narrow = split(type, t, ",") > 1; E = 2 ^ t[2]; M = 2 ^ t[3] }
    !narrow { sub(/-nan/, "nan"); print; next }
    { sign = $1 >= E * M ? -1 : 1; e = int($1 / M) % E; m = $1 % M
      if (t[5] == "ieee" && e == E - 1) print m ? "nan" : sign < 0 ? "-inf" : "inf"
      else if (t[5] == "fn" && e == E - 1 && m == M - 1 || t[5] == "uz" && $1 == E * M) print "nan"
      else printf "%.17g\\n", sign * (e ? 1 + m / M : 2 * m / M) * 2 ^ (e - t[4]) }' >"$1.txt"
}

# close ACTUAL TYPE GOLDEN TYPE RTOL ATOL MIN_SNR MIN_COSINE WIDTH
close() {
  numbers "$1" "$2"; numbers "$3" "$4"
  paste "$1.txt" "$3.txt" | LC_ALL=C awk -v file="$1" -v rtol="$5" -v atol="$6" -v snr="$7" \\
      -v cosine="$8" -v width="$9" '
    $1 "" != $2 "" { d = $1 - $2; noise += d * d
      far = atol != "any" && d * d > (atol + rtol * sqrt($2 * $2)) ^ 2
      if (NF < 2 || $0 ~ /n/ || far) wrong++ }
    $0 !~ /n/ { signal += $2 * $2; aa += $1 * $1; gg += $2 * $2; ag += $1 * $2 }
    NR % width == 0 { if (cosine && aa + gg && (!ag || ag / sqrt(aa * gg) < cosine)) askew++
      aa = gg = ag = 0 }
    END { low = snr && noise && 10 * log(signal / noise) / log(10) < snr
      print file ": " wrong + 0 " values outside the tolerance" (low ? "; SNR too low" : "") \\
        (askew ? "; cosine too low" : "")
      exit wrong || low || askew }'
}
"""

_NARROW = {
    "f16": "u2,5,10,15,ieee",
    "bf16": "u2,8,7,127,ieee",
    "f8E5M2": "u1,5,2,15,ieee",
    "f8E4M3FN": "u1,4,3,7,fn",
    "f8E5M2FNUZ": "u1,5,2,16,uz",
    "f8E4M3FNUZ": "u1,4,3,8,uz",
}


def command(actual: str, expected: Expected) -> str:
    """Holds the raw file `actual` to what is expected of it."""
    tolerance, golden_type = expected.tolerance, type_of(expected.golden)
    rtol, atol = repr(tolerance.rtol), repr(tolerance.atol)
    if math.isinf(tolerance.atol):
        atol = "any"
    elif golden_type[0] in "iu":
        rtol, atol = "0", str(math.floor(tolerance.atol))
    if golden_type == "i1":
        atol = "0"
    width = max(expected.golden.shape[-1:] or (1,)) * (2 if golden_type[0] == "c" else 1)
    files = f"{actual} {_od_type(expected.type)} {expected.file} {_od_type(golden_type)}"
    gates = f"{tolerance.min_snr or 0!r} {tolerance.min_cosine or 0!r} {max(width, 1)}"
    return f"close {files} {rtol} {atol} {gates}"


def _od_type(element: str) -> str:
    size = element_bytes(element)
    usual = {"i": f"d{size}", "u": f"u{size}", "f": f"f{size}", "c": f"f{size // 2}"}
    return _NARROW.get(element) or usual[element[0]]

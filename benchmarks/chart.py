"""The chart of speed-ups, as SVG: one bar for each workload, on a logarithmic scale."""

import math

ROW, LEFT, PLOT, TOP = 24, 200, 480, 40
TICKS = (0.5, 1, 2, 5, 10, 20, 50, 100, 200, 500)


def bars(speedups):
    low, high = min(1, *speedups.values()), max(2, *speedups.values())
    width, bottom = LEFT + PLOT + 70, TOP + ROW * len(speedups)

    def x(ratio):
        return round(LEFT + PLOT * math.log(ratio / low) / math.log(high / low), 1)

    def text(left, y, words, anchor="start", style=""):
        return f'<text x="{left}" y="{y}" text-anchor="{anchor}"{style}>{words}</text>'

    parts = [
        f'<rect width="{width}" height="{bottom + 30}" fill="white"/>',
        text(
            LEFT, 22, "Speed of the C output, as a multiple of XLA's", style=' font-weight="bold"'
        ),
    ]
    for tick in (tick for tick in TICKS if low <= tick <= high):
        colour = "#57606a" if tick == 1 else "#e1e4e8"
        parts.append(f'<path d="M{x(tick)} {TOP}V{bottom}" stroke="{colour}"/>')
        parts.append(text(x(tick), bottom + 18, f"{tick}x", "middle"))
    for position, (name, ratio) in enumerate(sorted(speedups.items(), key=lambda item: -item[1])):
        y, (start, end) = TOP + ROW * position, sorted([x(1), x(ratio)])
        parts.append(f'<path d="M{start} {y + 12}H{end}" stroke="#2f6fb5" stroke-width="15"/>')
        parts.append(text(LEFT - 8, y + 16, name, "end"))
        parts.append(text(end + 6, y + 16, f"{ratio:.1f}x"))
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{bottom + 30}" '
        'font-family="sans-serif" font-size="13" fill="#24292f">'
    )
    return "\n".join([head, *parts, "</svg>", ""])

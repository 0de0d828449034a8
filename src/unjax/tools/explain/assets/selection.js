// Sets of rows, and the one that is chosen. The data has them as runs: a start, an end, and so on.

function rowsIn(runs) {
  return range(0, runs.length / 2).flatMap((at) => range(runs[2 * at], runs[2 * at + 1]));
}

class RowSet {
  constructor(members) {
    const own = new Set(members);
    this.members = [...own].sort((a, b) => a - b);
    this.before = new Uint32Array(rows.length + 1);
    rows.forEach((_, at) => (this.before[at + 1] = this.before[at] + own.has(at)));
  }

  has(at) {
    return this.countIn([at, at + 1]) > 0;
  }

  countIn(runs) {
    let count = 0;
    for (let at = 0; at < runs.length; at += 2) {
      count += this.before[runs[at + 1]] - this.before[runs[at]];
    }
    return count;
  }

  get equations() {
    return this.members.filter((at) => rows[at].isEquation);
  }

  // The row that all the others lie inside, if there is one.
  get outermost() {
    const [first] = this.members;
    return this.members.at(-1) < rows[first]?.end ? first : undefined;
  }
}

const hasInside = (at) => rows[at].end > at + 1;
const withInside = (members) => members.flatMap((at) => range(at, rows[at].end));
const nanPath = new RowSet(rowsIn(data.nan.path));
const nanBirth = new RowSet(data.nan.birth === null ? [] : [data.nan.birth]);

// Each view listens, and is told which element made the choice.
const selection = {
  rows: new RowSet([]),
  listeners: [],
  choose(members, from) {
    this.rows = new RowSet(members);
    for (const listener of this.listeners) listener(from);
  },
};

use envelope_rt::{Program, program};

const MISSING_NAMES: Program = program!("../../../tmp/faulty/asks.cl");
const CYCLE: Program = program!("../../../tmp/faulty/kernel.cl", library = "../../../tmp/faulty/cycle");
const TWICE: Program = program!("../../../tmp/faulty/kernel.cl", library = "../../../tmp/faulty/twice");
const NO_KERNEL: Program = program!("../../../tmp/faulty/no_kernel.cl");
const UNENDED: Program = program!("../../../tmp/faulty/unended.cl");
const NO_FILE: Program = program!("absent.cl");
const NO_FOLDER: Program = program!("../../../tmp/faulty/kernel.cl", library = "absent");
const OPTION: Program = program!("kernel.cl", libary = "shards");

fn main() {}

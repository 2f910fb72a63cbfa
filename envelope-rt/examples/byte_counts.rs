//! Counts how often each byte occurs in a file: first for each block, and then in all.
//!
//! `cargo run --release -p envelope-rt --example byte_counts FILE`

use envelope_rt::{Engine, Program, program};
use std::error::Error;
use std::io::Read;

const PROGRAM: Program =
    program!("examples/kernels/byte_counts.cl", library = "examples/kernels/library");
const BINS: usize = 256;
const BLOCK: usize = 1 << 14;
const GROUP: usize = 64;
/// The file need not fit in memory.
const PIECE: u64 = 1 << 24;

/// The count of each byte, and where the kernels ran.
pub fn count(engine: &Engine, mut file: impl Read) -> Result<(Vec<u64>, String), Box<dyn Error>> {
    let mut totals = engine.zeros::<u64>(BINS)?;
    let mut piece = Vec::new();
    loop {
        piece.clear();
        let length = file.by_ref().take(PIECE).read_to_end(&mut piece)?;
        let bytes = engine.array(&piece)?;
        let blocks = length.div_ceil(BLOCK);
        let mut counts = engine.zeros::<u32>(blocks * BINS)?;

        let by_block = PROGRAM.kernel("count_blocks", blocks * GROUP).group(GROUP);
        let arguments = (&bytes, length as u64, BLOCK as u64, &mut counts);
        // SAFETY: there is one group for each block, which reads no further than `length`.
        unsafe {
            by_block.run(engine, arguments, |(bytes, _, _, counts)| {
                for (block, counts) in bytes.chunks(BLOCK).zip(counts.chunks_mut(BINS)) {
                    block.iter().for_each(|&byte| counts[usize::from(byte)] += 1);
                }
            })?
        };

        let arguments = (&counts, blocks as u64, &mut totals);
        // SAFETY: `counts` has `BINS` entries for each block, and `totals` has `BINS`.
        let run = unsafe {
            PROGRAM.kernel("add_blocks", BINS).run(engine, arguments, |(counts, _, totals)| {
                counts
                    .iter()
                    .enumerate()
                    .for_each(|(index, &count)| totals[index % BINS] += u64::from(count));
            })?
        };
        if (length as u64) < PIECE {
            return Ok((totals.to_vec()?, run.to_string()));
        }
    }
}

fn print_counts() -> Result<(), Box<dyn Error>> {
    let path = std::env::args_os().nth(1).ok_or("name the file whose bytes to count")?;
    let about = |cause| format!("{}: {cause}", path.display());
    let file = std::fs::File::open(&path).map_err(|cause| about(cause.into()))?;
    let (counts, report) = count(&Engine::auto(), file).map_err(about)?;
    for (byte, count) in (0..=u8::MAX).zip(counts).filter(|(_, count)| *count > 0) {
        println!("{:>4} {count}", byte.escape_ascii().to_string());
    }
    eprintln!("{report}");
    Ok(())
}

fn main() {
    if let Err(cause) = print_counts() {
        eprintln!("{cause}");
        std::process::exit(1);
    }
}

//! The ranks that a launcher such as `mpirun` has started, and how they share a fit.

use crate::failure::{Failure, Result};
use crate::options::{FitOptions, Method, Split};
use crate::terminal;
use envelope_rt::Ranks;
use std::any::Any;
use std::env;

/// The launchers of Open MPI, of MPICH and of PMIx set these.
const LAUNCH_VARIABLES: [&str; 3] = ["OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK"];
/// `--split auto` splits the rows of a file that has at least this many bytes.
const LARGE_FILE: u64 = 32 << 20;

#[derive(Default)]
pub struct Cluster {
    pub ranks: Ranks,
    /// The threads for each rank, if they must share the machine's. Otherwise it is 0.
    pub threads: usize,
    /// MPI ends when this is dropped.
    universe: Option<Box<dyn Any>>,
}

impl Cluster {
    /// Starts MPI, if a launcher has started this process for a fit. Only the first rank prints from then on.
    pub fn join() -> Result<Cluster> {
        let is_launched = LAUNCH_VARIABLES.iter().any(|name| env::var_os(name).is_some());
        if !is_launched || env::args_os().nth(1).is_none_or(|command| command != "fit") {
            return Ok(Cluster::default());
        }
        let cluster = Cluster::start()?;
        if cluster.ranks.rank() > 0 {
            terminal::silence();
        }
        Ok(cluster)
    }

    #[cfg(feature = "mpi")]
    fn start() -> Result<Cluster> {
        use envelope_rt::mpi::traits::Communicator;
        use envelope_rt::mpi::{Threading, initialize_with_threading};

        let (universe, _) = initialize_with_threading(Threading::Serialized)
            .ok_or_else(|| Failure::refused("MPI could not be started"))?;
        let world = universe.world();
        let neighbours = world.split_shared(0).size() as usize;
        let mut machine = sysinfo::System::new().ok();
        machine
            .iter_mut()
            .for_each(|machine| machine.refresh_cpu_list(sysinfo::CpuRefreshKind::nothing()));
        let allowed = std::thread::available_parallelism().map_or(1, usize::from);
        let cores = machine.map_or(allowed, |machine| machine.cpus().len());
        let is_given = env::var_os("RAYON_NUM_THREADS").is_some();
        let threads = if is_given { 0 } else { (cores / neighbours).clamp(1, allowed) };
        Ok(Cluster { ranks: Ranks::new(&world)?, threads, universe: Some(Box::new(universe)) })
    }

    #[cfg(not(feature = "mpi"))]
    fn start() -> Result<Cluster> {
        terminal::warn(
            "this build lacks the feature `mpi`, so each process that was launched makes a whole fit of its own",
        );
        Ok(Cluster::default())
    }

    /// Ends MPI, which waits for all ranks.
    pub fn leave(&mut self) {
        self.universe = None;
    }

    /// Returns the ranks that split the rows, and those that split the draws. One of the two is a process alone.
    pub fn roles(&self, options: &FitOptions) -> Result<[Ranks; 2]> {
        let ranks = self.ranks.clone();
        if ranks.is_alone() {
            return Ok(Default::default());
        }
        if options.method == Method::Nuts {
            return Err(Failure::usage(
                "NUTS runs in one process: use `--method chains` on several ranks",
            ));
        }
        let file = options.data.metadata();
        if options.data == *"-" || file.as_ref().is_ok_and(|file| !file.is_file()) {
            return Err(Failure::usage(
                "each rank reads the data, so they must be in an ordinary file",
            ));
        }
        let needs_all_rows = options.loo || options.check.is_some();
        let splits_rows = match options.split {
            Split::Rows if needs_all_rows => {
                return Err(Failure::usage(
                    "`--loo` and `--check` need all rows in one process: use `--split draws`",
                ));
            }
            Split::Rows => true,
            Split::Draws => false,
            Split::Auto => {
                ranks.all(!needs_all_rows && file.is_ok_and(|file| file.len() >= LARGE_FILE))
            }
        };
        Ok(if splits_rows { [ranks, Ranks::default()] } else { [Ranks::default(), ranks] })
    }
}

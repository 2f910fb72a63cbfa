//! The generated code, for review. `cargo insta review` accepts a change.

use envelope_rt::Family;
use envelope_rt::families::*;

/// From here on, every program has the same text.
const KERNEL_START: &str = "// The runtime passes the model's width";

fn snapshot<F: Family>() {
    let name = format!("{}_{}", F::NAME, F::LINK);
    let (own, kernel) = F::PROGRAM.split_at(F::PROGRAM.find(KERNEL_START).unwrap());
    assert!(PoissonLog::PROGRAM.ends_with(kernel));
    let single = F::SINGLE_PRECISION_PROGRAM;
    let code = single.lines().map(|line| line.split("//").next().unwrap());
    let words =
        code.flat_map(|line| line.split(|c: char| !c.is_alphanumeric() && !"._-".contains(c)));
    let is_double = |word: &&str| word.contains('.') && word.parse::<f64>().is_ok();
    assert!(!single.contains("double") && !single.contains("fp64"));
    assert_eq!(words.filter(is_double).collect::<Vec<_>>(), [""; 0]);
    insta::with_settings!({ prepend_module_to_snapshot => false, omit_expression => true }, {
        insta::assert_snapshot!(format!("{name}.cl"), own);
        insta::assert_snapshot!(format!("{name}.rs"), F::__RUST);
        insta::assert_debug_snapshot!(format!("{name}.shards"), F::SHARDS);
    });

    for (index, shard) in F::SHARDS.iter().enumerate() {
        let call = format!("shard_{shard}(");
        let definitions: Vec<_> = own.lines().filter(|line| line.starts_with("static")).collect();
        let defined: Vec<_> = definitions.iter().filter(|line| line.contains(" shard_")).collect();
        assert_eq!(defined.len(), F::SHARDS.len());
        assert_eq!(
            own.lines().find(|line| line.contains(&call)).as_ref(),
            Some(defined[index]),
            "{shard} is out of order"
        );
        assert!(own.matches(&call).count() > 1, "{shard} is never called");
    }
}

macro_rules! snapshots {
    ($($test:ident: $family:ty,)*) => {
        $(#[test]
        fn $test() {
            snapshot::<$family>();
        })*

        #[test]
        fn every_built_in_has_a_snapshot() {
            let covered = [$((<$family>::NAME, <$family>::LINK)),*];
            assert_eq!(TABLE.names().collect::<Vec<_>>(), covered);
        }
    };
}

snapshots! {
    binomial_logit: BinomialLogit,
    binomial_probit: BinomialProbit,
    binomial_cloglog: BinomialCloglog,
    binomial_cauchit: BinomialCauchit,
    poisson_log: PoissonLog,
    gamma_log: GammaLog,
    gamma_inverse: GammaInverse,
    gaussian_identity: GaussianIdentity,
    negative_binomial_log: NegativeBinomialLog,
    inverse_gaussian_log: InverseGaussianLog,
    beta_logit: BetaLogit,
    student_t_identity: StudentTIdentity,
    weibull_log: WeibullLog,
    tobit_identity: TobitIdentity,
}

#[test]
fn the_kernels_that_all_families_share() {
    let program = PoissonLog::PROGRAM;
    insta::with_settings!({ prepend_module_to_snapshot => false, omit_expression => true }, {
        insta::assert_snapshot!("kernel.cl", &program[program.find(KERNEL_START).unwrap()..]);
        let single = PoissonLog::SINGLE_PRECISION_PROGRAM;
        insta::assert_snapshot!("poisson_log.single.cl", &single[..single.find(KERNEL_START).unwrap()]);
        insta::assert_snapshot!("sampler.cl", envelope_rt::__private::SAMPLER_KERNELS);
    });
}

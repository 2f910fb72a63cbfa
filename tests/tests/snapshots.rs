//! The generated code, for review. `cargo insta review` accepts a change.

use envelope_rt::Family;
use envelope_rt::families::*;

/// From here on, every program has the same text.
const KERNEL_START: &str = "// The runtime passes the model's width";

fn snapshot<F: Family>() {
    let name = format!("{}_{}", F::NAME, F::LINK);
    let own = F::LIKELIHOOD_SOURCE;
    let (heading, code) = own.split_once("\n\n").unwrap();
    assert!(F::PROGRAM.starts_with(heading) && F::PROGRAM.contains(code));
    assert_eq!(TABLE.entry(F::NAME, F::LINK).unwrap().likelihood_source(), own);
    let kernel = &F::PROGRAM[F::PROGRAM.find(KERNEL_START).unwrap()..];
    assert!([PoissonLog::PROGRAM, OrdinalLogit::PROGRAM].iter().any(|own| own.ends_with(kernel)));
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
    binomial_log: BinomialLog,
    poisson_identity: PoissonIdentity,
    poisson_sqrt: PoissonSqrt,
    zero_inflated_poisson_log: ZeroInflatedPoissonLog,
    zero_inflated_negative_binomial_log: ZeroInflatedNegativeBinomialLog,
    hurdle_poisson_log: HurdlePoissonLog,
    hurdle_gamma_log: HurdleGammaLog,
    beta_binomial_logit: BetaBinomialLogit,
    lognormal_log: LognormalLog,
    loglogistic_log: LoglogisticLog,
    asymmetric_laplace_identity: AsymmetricLaplaceIdentity,
    ordinal_logit: OrdinalLogit,
    ordinal_probit: OrdinalProbit,
    ordinal_cloglog: OrdinalCloglog,
    categorical_logit: CategoricalLogit,
    poisson_rate_log: PoissonRateLog,
    poisson_rate_identity: PoissonRateIdentity,
    poisson_rate_sqrt: PoissonRateSqrt,
}

#[test]
fn the_kernels_that_all_families_share() {
    let program = PoissonLog::PROGRAM;
    insta::with_settings!({ prepend_module_to_snapshot => false, omit_expression => true }, {
        insta::assert_snapshot!("kernel.cl", &program[program.find(KERNEL_START).unwrap()..]);
        insta::assert_snapshot!("prelude.cl", &program[program.find("#pragma").unwrap()..program.find("// The shards.").unwrap()]);
        let single = PoissonLog::SINGLE_PRECISION_PROGRAM;
        insta::assert_snapshot!("poisson_log.single.cl", &single[..single.find(KERNEL_START).unwrap()]);
        insta::assert_snapshot!("sampler.cl", envelope_rt::__private::SAMPLER_KERNELS);
    });
}

#[envelope_rt::shard]
const M_PI: f64 = 3.25;

#[envelope_rt::family(link = identity)]
fn awkward(y: f64, eta: f64, #[param(half > 0.0)] half: f64) -> f64 {
    // Nothing here may end the quotation: */ ??/
    let local = (y - eta) / half; // \
    let local = local * local + M_PI;
    let é = local.sqrt();
    -é * é.ln()
}

#[test]
fn an_authors_text_and_names_stay_out_of_the_way() {
    use envelope_rt::{Data, ToMatrix, ToVector, check_family};

    insta::with_settings!({ prepend_module_to_snapshot => false, omit_expression => true }, {
        insta::assert_snapshot!("awkward.cl", AwkwardIdentity::LIKELIHOOD_SOURCE);
    });
    let data = Data::new([[1.0], [1.0]].to_matrix().unwrap(), [2.0, -1.0].to_vector());
    check_family(AwkwardIdentity::new(0.7).unwrap(), &data).unwrap();
}

use super::*;

fn labels(text: &str) -> Result<Vec<String>> {
    let found =
        Formula::parse(text)?.terms(&|| Ok(["a", "b", "c d"].map(str::to_owned).to_vec()))?;
    let label = |term: &terms::Term| {
        term.iter().map(|&k| found.variables[k].to_string()).collect::<Vec<_>>().join(":")
    };
    Ok(found
        .has_intercept
        .then(|| "1".to_owned())
        .into_iter()
        .chain(found.terms.iter().map(label))
        .collect())
}

#[test]
fn terms_come_in_rs_order() {
    for (formula, expected) in [
        ("y ~ a*b*c", "1, a, b, c, a:b, a:c, b:c, a:b:c"),
        ("y ~ b:a + a + a:b - 1", "a, b:a"),
        ("y ~ 0 + . - b", "a, `c d`"),
        ("y ~ -1 + a + 1", "1, a"),
        ("y~(a+b+c)^2-a:c+offset(n)", "1, a, b, c, a:b, b:c"),
        ("y ~ log( `a`+1e5 )+I(-a^2/ b*2)", "1, log(a + 1e+05), I(-a^2/b * 2)"),
    ] {
        assert_eq!(labels(formula).unwrap().join(", "), expected, "{formula}");
    }
}

#[test]
fn mistakes_have_a_place_and_a_cause() {
    let crossed = |count| (0..count).map(|k| format!("x{k}")).collect::<Vec<_>>().join("*");
    for (formula, expected) in [
        ("".to_owned(), "character 1: expected a response"),
        ("y ~ a +".to_owned(), "character 8: expected a column's name but found the end"),
        ("y ~ body mass".to_owned(), "character 10: expected an operator"),
        ("y ~ `a".to_owned(), "character 5: this back quote is never closed"),
        ("y ~ a^2".to_owned(), "write I(x^2)"),
        ("y ~ a + y".to_owned(), "character 9: the response cannot"),
        ("y ~ (1 | g)".to_owned(), "random effects"),
        ("y ~ a:offset(b)".to_owned(), "part of an interaction"),
        ("y ~ 0".to_owned(), "no coefficient"),
        ("y = a".to_owned(), "character 3: expected `~`"),
        ("y ~ a + (1 + a || g/h)".to_owned(), "random effects"),
        ("y ~ (a | g)".to_owned(), "random effects"),
        ("y ~ a + 1 | g".to_owned(), "random effects"),
        ("y ~ I(1 | g)".to_owned(), "random effects"),
        ("y ~ b + a > 3".to_owned(), "goes in I()"),
        ("y ~ a + !b + c".to_owned(), "goes in I()"),
        ("y ~ a %in% c(1, 2)".to_owned(), "goes in I()"),
        (format!("y ~ {}a", "!".repeat(90_000)), "at most 32 deep"),
        (format!("y ~ {}a", "(".repeat(90_000)), "at most 32 deep"),
        (format!("y ~ {}a", "-".repeat(90_000)), "at most 32 deep"),
        (format!("y ~ a{}", "^a".repeat(40_000)), "at most 32 deep"),
        (format!("y ~ a{}", "+a".repeat(90_000)), "at most 100000 characters"),
        (format!("y ~ {}", crossed(60)), "at most 1000 coefficients"),
        (format!("y ~ {}", vec![crossed(9); 300].join("*")), "too many products"),
    ] {
        let message = labels(&formula).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
    assert_eq!(labels(&format!("y ~ a{}", "+a".repeat(45_000))).unwrap(), ["1", "a"]);
}

/// Mutates sound formulas. Whatever parses must print as text that means the same.
#[test]
fn fuzzed_formulas_are_refused_or_survive_printing() {
    const SOUND: [&str; 4] = [
        "y ~ a / b + poly( c , 2 , raw = TRUE ) %in% a + ( a > 1 & ! b )",
        "y ~ a * ( b + `c d` ) - 1",
        "cbind( s , n - s ) ~ . ^ 2 + offset( log( n ) )",
        "y ~ a : relevel( b , ref = 'c' ) + I( a / 2.5 >= 1 )",
    ];
    const PIECES: [&str; 35] = [
        "&",
        "|",
        "!",
        "/",
        "%in%",
        "splines::",
        "=",
        "==",
        "<",
        "\"",
        "'x'",
        "a",
        "b",
        "+",
        "-",
        "*",
        ":",
        "^",
        "(",
        ")",
        ".",
        "0",
        "1",
        "2",
        "`",
        "\\",
        "~",
        ",",
        "1e",
        "é",
        "\0",
        "log(",
        "`if`",
        "_",
        "+ a",
    ];
    let setting =
        |name, default| std::env::var(name).map_or(default, |value| value.parse().unwrap());
    let mut random = fastrand::Rng::with_seed(setting("ENVELOPE_SEED", 1));
    let cases = setting("ENVELOPE_FORMULAS", 20_000);
    let mut accepted = 0;
    for _ in 0..cases {
        let mut words: Vec<_> = random.choice(SOUND).unwrap().split(' ').collect();
        for _ in 0..random.usize(1..5) {
            let at = random.usize(..words.len());
            let pieces: Vec<_> =
                (0..random.usize(..3)).map(|_| random.choice(PIECES).unwrap()).collect();
            words.splice(at..at + random.usize(..2), pieces);
        }
        let text = words.join(random.choice(["", " "]).unwrap());
        match labels(&text) {
            Ok(expected) => {
                let Formula { response, predictors } = Formula::parse(&text).unwrap();
                assert_eq!(
                    labels(&format!("{response} ~ {predictors}")).unwrap(),
                    expected,
                    "{text}"
                );
                accepted += 1;
            }
            Err(error) => {
                assert!(error.to_string().starts_with("in the formula, at character "), "{text}")
            }
        }
    }
    assert!(accepted > cases / 20, "only {accepted} were sound");
}

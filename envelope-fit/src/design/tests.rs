use super::*;
use crate::{RemarkKind, SheetReader};
use envelope_rt::families::TABLE;
use serde_json::Value;

/// The names, the matrix and the warnings.
fn design(text: &str, formula: &str) -> Result<(Vec<String>, DMatrix<f64>, String)> {
    let is_binomial = formula.starts_with("cbind") || formula.starts_with("outcome");
    let family = TABLE.entry("gaussian", "identity")?;
    let specification = Specification::new(formula)?.binomial_response(is_binomial);
    let sheet = SheetReader::new().read("f.csv", text.as_bytes())?;
    let mut remarks = Vec::new();
    let design = Design::new(sheet, &specification, family, &mut remarks)?;
    Spreads::of(&design.matrix, &design.weights, design.ranks(), &mut remarks);
    remarks.retain(|remark| remark.kind() == RemarkKind::Warning);
    let warnings: Vec<_> = remarks.iter().map(Remark::to_string).collect();
    Ok((design.matrix.names, design.matrix.x, warnings.join("\n")))
}

#[test]
fn designs_match_rs_model_matrix() {
    let answers: Value =
        serde_json::from_str(include_str!("../../tests/data/answers.json")).unwrap();
    for case in answers["designs"].as_array().unwrap() {
        let formula = case["formula"].as_str().unwrap();
        let (names, x, _) = design(include_str!("../../tests/data/trial.csv"), formula).unwrap();
        assert_eq!(
            (&Value::from(names), &Value::from(x.nrows())),
            (&case["names"], &case["rows"]),
            "{formula}"
        );
        for (column, expected) in x.column_iter().zip(case["checks"].as_array().unwrap()) {
            let check: f64 =
                column.iter().zip(1..).map(|(entry, row)| entry * f64::from(row).sin()).sum();
            assert!(
                (check - expected.as_f64().unwrap()).abs() <= 1e-12 * column.abs().sum(),
                "{formula}"
            );
        }
    }
}

#[test]
fn levels_come_from_the_rows_that_are_used() {
    let (names, x, _) = design("y,g,unused\nNA,a,1\n1,Z,\n2,b,x\n3,é,NA\n4,,1\n", "y ~ g").unwrap();
    assert_eq!((names, x.nrows()), (["(Intercept)", "gb", "gé"].map(str::to_owned).to_vec(), 3));
    let (names, ..) = design("y,g\n1,3+\n2,10\n3,2\n", "y ~ factor(g) - 1").unwrap();
    assert_eq!(names, ["factor(g)10", "factor(g)2", "factor(g)3+"]);
}

#[test]
fn faults_name_their_line_and_column() {
    let distinct: String =
        (0..1200).map(|row| format!("1,id{row},g{},h{}\n", row % 40, row % 41)).collect();
    let distinct = format!("y,id,g,h\n{distinct}");
    for (text, formula, expected) in [
        ("y,x\n1,2\n\n2,0\n", "y ~ log(x)", "line 4, column 2 (\"x\"): log(x) is infinite"),
        ("y,x\n1,a\n2,b\n", "y ~ log(x)", "line 2, column 2 (\"x\"): \"a\" is text"),
        (
            "y,age\n1,2\n",
            "y ~ agee",
            "character 5: the header on line 1 of f.csv has no column \"agee\": did you mean \"age\"?",
        ),
        ("y,x\n1,2\n", "y ~ lgo(x)", "did you mean \"log\"?"),
        ("y,x\n1,2\n", "y ~ log(x, 2)", "log() takes 1 argument"),
        ("y,x\n1,a\n2,a\n", "y ~ x", "a factor needs two levels"),
        ("y,x\n1,\n,2\n", "y ~ x", "no row has one in every column"),
        ("y,x\na,1\nb,2\n", "y ~ x", "`Specification::binomial_response(true)` takes two"),
        (
            "outcome,x\nno,1\nno,1\nyes,2\nyes,2\nYes,3\n",
            "outcome ~ x",
            "line 6, column 1 (\"outcome\"): a text response needs two levels",
        ),
        ("s,n\n1,2\n3,2\n", "cbind(s, n - s) ~ 1", "line 3, column 2 (\"n\"): n - s is -1"),
        ("y,a,ab\n1,a,1\n2,b,2\n", "y ~ .", "two coefficients would be named \"ab\""),
        ("y,x\n1,1e200\n", "y ~ x", "too large"),
        ("y,x\n1,1 mg\n1,2 mg\n1,3 mg\n1,4 mg\n1,5 mg\n1,6.5 mg\n", "y ~ x", "the unit \"mg\""),
        ("y,x\n1e200,1\n", "y ~ x", "the response is too large"),
        ("outcome\n1\n2\n", "outcome ~ 1", "line 3, column 1 (\"outcome\"): the response is 2"),
        ("y,g\n1,low\n2,high\n", "y ~ I(g == 'lwo')", "did you mean \"low\"?"),
        ("y,g\n1,1\n2,2\n", "y ~ relevel(g, '2')", "needs a factor"),
        ("y,x,\n1,2,3\n", "y ~ .", "line 2, column 3: `.` takes every column"),
        (&distinct[..200], "y ~ id", "line 2, column 2 (\"id\"): id is text"),
        (&distinct, "y ~ factor(id)", "has 1200 levels"),
        (&distinct, "y ~ g*h", "1640 coefficients, but may have at most 1000"),
    ] {
        let message = design(&text[..=text.rfind('\n').unwrap()], formula).unwrap_err().to_string();
        assert!(message.contains(expected), "{formula}: {message}");
    }
}

#[test]
fn a_columns_own_spread_is_that_of_its_residuals_on_the_others() {
    let mut random = fastrand::Rng::with_seed(1);
    // The most rows make several blocks.
    for (has_intercept, rows) in [(false, 80), (true, 80), (false, 1025), (true, 2500)] {
        let weights: Vec<f64> = (0..rows).map(|_| f64::from(random.u8(..4))).collect();
        let mut x = DMatrix::from_fn(rows, 36, |_, k| {
            if has_intercept && k == 0 { 1.0 } else { random.f64() + k as f64 }
        });
        x.set_column(3, &(x.column(1) - 2.0 * x.column(2)));
        let spreads =
            least_squares::TriangularFactor::new(&Default::default(), &weights, 36, |row, k| {
                x[(row, k)]
            })
            .own_lengths();
        assert_eq!(spreads[3], None);
        let scaled =
            x.map_with_location(|row, _, entry| entry * weights[row].sqrt()).remove_column(3);
        for (own, k) in [(1, 1), (2, 2), (3, 4), (34, 35)] {
            let basis = scaled.clone().remove_column(own).qr().q();
            let residuals = scaled.column(own) - &basis * basis.tr_mul(&scaled.column(own));
            assert!((spreads[k].unwrap() / residuals.norm() - 1.0).abs() < 1e-10);
        }
    }
}

#[test]
fn doubtful_designs_get_a_warning() {
    for (text, formula, expected) in [
        (
            "y,a,b,c\n1,1,0.3,5\n2,2,0.6,5\n3,4,1.2,5\n",
            "y ~ .",
            "cannot tell \"b\", \"c\" from earlier terms",
        ),
        ("y,g\n1,a\n2,N/A\n", "y ~ g", "give `SheetReader::missing(\"N/A\")`"),
        ("y,g\n1,male\n2,Male\n", "y ~ g", "\"Male\" and \"male\" are different levels"),
        ("y,g\n1,A1\n2,Ａ１\n", "y ~ g", "\"A1\" and \"Ａ１\" are different levels"),
        ("y,g\n1,ｶﾞｽ\n2,ガス\n", "y ~ g", "are different levels"),
        ("y,g\n1,STRASSE\n2,Straße\n", "y ~ g", "are different levels"),
        ("y,g\n1,a b\n2,a\u{a0}b\n", "y ~ g", "\"a b\" and \"a\\u{a0}b\" are different"),
        ("y,g\n1,a b\n2,a  b\n", "y ~ factor(g)", "are different levels"),
        ("y,g\n1,ab\n2,a\u{200b}b\n", "y ~ g", "are different levels"),
        ("y,g\n1,µg\n2,μg\n", "y ~ g", "U+00B5 where the other has U+03BC: if they mean the same"),
        ("y,g\n1,d'a\n2,d’a\n", "y ~ g", "one has U+0027 where the other has U+2019"),
        ("y,g\n1,x-y\n2,x–y\n", "y ~ g", "one has U+002D where the other has U+2013"),
        ("y,g\n1,ab\n2,aB\n", "y ~ g", "since their case differs"),
        ("y,g\n1,ab\n2,a b\n", "y ~ g", "since their spaces differ"),
        ("y,g\n1,ab\n2,ab.\n", "y ~ g", "since one has a further full stop"),
        ("outcome\nyes\nYes\n", "outcome ~ 1", "are different levels of outcome"),
        ("g\ncase\nCase\nnone\n", "g == 'case' ~ 1", "\"case\" and \"Case\" are different"),
        ("outcome\n0.25\n1\n", "outcome ~ 1", "not whole numbers"),
    ] {
        assert!(design(text, formula).unwrap().2.contains(expected), "{expected}");
    }
    let years: String =
        (0..144).map(|month| format!("1,{}\n", 1949.0 + f64::from(month) / 12.0)).collect();
    assert_eq!(design(&format!("y,t\n{years}"), "y ~ t + I(t^2) + I(t^3)").unwrap().2, "");
    assert_eq!(design("y,t\n1,1700000001\n2,1700000002\n3,1700000004\n", "y ~ t").unwrap().2, "");
}

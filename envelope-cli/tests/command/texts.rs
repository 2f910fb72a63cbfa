//! Encodings, and text that can be typed in several ways.

use crate::answers::assert_near;
use crate::{column, fit, json, printed, saved};
use serde_json::Value;

fn names(result: &Value) -> Vec<&str> {
    let rows = result["coefficients"].as_array().unwrap();
    rows.iter().map(|row| row["name"].as_str().unwrap()).collect()
}

#[test]
fn an_encoding_is_detected_or_given_and_then_named() {
    for (encoding, [one, other], options) in [
        (encoding_rs::WINDOWS_1251, ["Казань", "Омск"], ""),
        (encoding_rs::WINDOWS_1251, ["ж", "м"], "--encoding cp1251"),
        (encoding_rs::SHIFT_JIS, ["大阪", "東京"], ""),
        (encoding_rs::MACINTOSH, ["Genève", "Zürich"], "--encoding macintosh"),
    ] {
        let (_folder, file) = saved("");
        let text = format!("y,g\n1,{one}\n9,{other}\n3,{one}\n5,{other}\n");
        std::fs::write(&file, encoding.encode(&text).0).unwrap();
        let result = json(&file, "y ~ 0 + g", &format!("--prior-sd 1e6 {options}"));
        assert_eq!(names(&result), [format!("g{one}"), format!("g{other}")]);
        assert_near(&column(&result, "mode"), &[2.0, 7.0], [1e-9; 2], one);
        assert_eq!(result["encoding"], encoding.name());
        assert!(printed(&mut fit(&file, "y ~ g", options)).contains(encoding.name()));
    }
}

#[test]
fn canonically_equal_text_is_one_wherever_it_is_typed() {
    for [one, other] in [["é", "e\u{301}"], ["e\u{301}", "é"], ["한", "\u{1112}\u{1161}\u{11ab}"]]
    {
        let (_folder, file) = saved(&format!(
            "y,g{one},w{one}\n1,{one},1\n4,{other},2\n8,b,1\n6,b,1\n99,no{one},1\n"
        ));
        let options = format!("--weights w{other} --na no{other} --prior-sd 1e6");
        for terms in [format!("relevel(g{other}, '{other}')"), format!("I(g{other} != '{other}')")]
        {
            let result = json(&file, &format!("y ~ {terms}"), &options);
            assert_near(&column(&result, "mode"), &[3.0, 4.0], [1e-9; 2], &terms);
        }
        assert_eq!(names(&json(&file, "y ~ .", &options)).len(), 2);
    }
}

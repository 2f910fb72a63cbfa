//! The library's messages, with each setting named as the command's option.

use envelope_fit::__private::{Setting, error_message, quoted, remark_message};
use envelope_fit::{DecimalMark, Error, Remark};

pub fn of_error(error: &Error) -> String {
    error_message(error).worded(option)
}

pub fn of_remark(remark: &Remark) -> String {
    remark_message(remark).worded(option)
}

fn option(setting: &Setting) -> String {
    let typed = match setting {
        Setting::Encoding(None) => "--encoding".to_owned(),
        Setting::Encoding(Some(name)) => format!("--encoding {name}"),
        Setting::DecimalMark(DecimalMark::Comma) => "--decimal comma".to_owned(),
        Setting::DecimalMark(_) => "--decimal point".to_owned(),
        Setting::Missing(word) => format!("--na {}", quoted(word)),
        Setting::Weights => "--weights".to_owned(),
        Setting::Column { name, example: None } => format!("--obs {name}=COLUMN"),
        Setting::Column { name, example: Some(source) } => format!("--obs '{name}={source}'"),
        Setting::BinomialResponse => "--family binomial".to_owned(),
        Setting::Family(name) => format!("--family {name}"),
        Setting::Quasi(name) => format!("--family quasi{name}"),
        Setting::Survival => "--family weibull".to_owned(),
        Setting::Subset(condition) => format!("--subset '{condition}'"),
    };
    format!("`{typed}`")
}

use envelope_rt::__private::EvaluateArguments;

fn swap(old: EvaluateArguments) -> EvaluateArguments {
    EvaluateArguments { design: old.hoisted, hoisted: old.design, ..old }
}

fn main() {}

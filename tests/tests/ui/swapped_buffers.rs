use envelope_rt::__private::EvaluateArguments;

fn swap(old: EvaluateArguments) -> EvaluateArguments {
    EvaluateArguments { values: old.gradients, gradients: old.values, ..old }
}

fn main() {}

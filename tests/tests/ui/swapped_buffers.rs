use envelope_rt::__private::EvaluateArguments;

fn swap(old: EvaluateArguments) -> EvaluateArguments {
    EvaluateArguments { coordinates: old.results, results: old.coordinates }
}

fn main() {}

//! The order in which shards are loaded.

/// The `roots` and all that they need, once each, every shard after its dependencies.
///
/// # Errors
///
/// Returns the members of a cycle, the first of them repeated at the end.
pub fn load_order<T: Clone + PartialEq>(
    roots: impl IntoIterator<Item = T>,
    mut needs: impl FnMut(&T) -> Vec<T>,
) -> Result<Vec<T>, Vec<T>> {
    let mut order = Vec::new();
    for root in roots {
        visit(root, &mut needs, &mut Vec::new(), &mut order)?;
    }
    Ok(order)
}

fn visit<T: Clone + PartialEq>(
    shard: T,
    needs: &mut impl FnMut(&T) -> Vec<T>,
    callers: &mut Vec<T>,
    order: &mut Vec<T>,
) -> Result<(), Vec<T>> {
    if order.contains(&shard) {
        return Ok(());
    }
    if let Some(start) = callers.iter().position(|caller| *caller == shard) {
        return Err([&callers[start..], &[shard]].concat());
    }
    let dependencies = needs(&shard);
    callers.push(shard);
    for dependency in dependencies {
        visit(dependency, needs, callers, order)?;
    }
    order.extend(callers.pop());
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::load_order;

    #[test]
    fn a_shared_dependency_loads_once_and_first() {
        let needs = [vec![1, 2], vec![3], vec![3], vec![], vec![0]];
        assert_eq!(load_order([0], |&s| needs[s].clone()), Ok(vec![3, 1, 2, 0]));
    }

    #[test]
    fn a_cycle_is_named() {
        let needs = [vec![1], vec![2], vec![1]];
        assert_eq!(load_order([0], |&s| needs[s].clone()), Err(vec![1, 2, 1]));
    }
}

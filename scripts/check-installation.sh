#!/usr/bin/env bash
# Installs Envelope as a user would, outside the checkout: from its packages, and from a git URL.
# Each time it runs a small crate that declares a family and samples, the example of `envelope-fit`,
# and the `envelope` command.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
crates=(envelope-shards envelope-templates envelope-macros envelope-rt envelope-fit envelope-cli)
# All the builds share a folder, so that other people's crates compile once. A caller that has already
# built those crates can name its own folder, by an absolute path.
export CARGO_TARGET_DIR="${CARGO_TARGET_DIR:-$scratch/target}" CARGO_PROFILE_DEV_DEBUG=false

# check NAME DEPENDENCY INSTALL_ARGUMENTS...
check() {
    local folder="$scratch/$1" dependency=$2
    shift 2
    mkdir -p "$folder" && cd "$folder"
    cp -r "$root/tests/consumer/src" .
    printf '[package]\nname = "consumer"\nedition = "2024"\n[dependencies]\nenvelope-rt = %s\n' \
        "$dependency" >Cargo.toml
    cargo run --quiet
    mkdir tests && cp -r "$root/envelope-fit/tests/data" tests && cp -r "$root/envelope-fit/examples" .
    echo "envelope-fit = $dependency" >>Cargo.toml
    cargo run --quiet --example survival | grep '^(Intercept)'
    cargo install --quiet --debug --root "$folder" "$@"
    bin/envelope fit "$root/envelope-rt/examples/anes96.csv" --formula 'dole ~ .' --family binomial |
        grep '^944 rows used'
}

echo "From the packages"
cd "$root"
cargo package --quiet --allow-dirty --no-verify --target-dir "$scratch/target" "${crates[@]/#/--package=}"
mkdir -p "$scratch/packages/.cargo" && cd "$scratch/packages"
# The unpacked crates stand in for the registry's.
echo '[patch.crates-io]' >.cargo/config.toml
for crate in "${crates[@]}"; do
    mkdir "$scratch/$crate"
    tar -xzf "$scratch/target/package/$crate"-*.crate -C "$scratch/$crate" --strip-components=1
    for file in LICENSE-MIT LICENSE-APACHE README.md; do cmp "$root/$file" "$scratch/$crate/$file"; done
    [ "$crate" = envelope-cli ] || echo "$crate.path = '$scratch/$crate'" >>.cargo/config.toml
done
cp -r .cargo "$scratch/envelope-cli"
check packages '"*"' --path "$scratch/envelope-cli"

echo "From a git URL"
# A repository of the working tree as it is, committed or not, with the line ends that Git gives on Windows.
git init --quiet "$scratch/repository"
git -C "$root" ls-files -z --cached --others --exclude-standard |
    (cd "$root" && git --git-dir="$scratch/repository/.git" --work-tree=. update-index -z --add --remove --stdin)
cd "$scratch/repository"
git -c core.autocrlf=true checkout-index --all
git -c core.autocrlf=false add --all --renormalize
git show :shards/src/lib.rs | grep -c $'\r$' >/dev/null
git -c user.name=check -c user.email= commit --quiet --no-gpg-sign --message snapshot
url="file://$scratch/repository"
check git "{ git = '$url' }" --git "$url" envelope-cli

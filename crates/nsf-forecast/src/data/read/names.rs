//! Which rows belong to one series, where its name is not always spelt alike.

use std::collections::{BTreeMap, HashSet};

use anyhow::{Result, bail};
use nsf_data::{Mention, Table, message};
use unicode_normalization::UnicodeNormalization;

/// A series' name and its rows.
pub(super) struct Group {
    pub name: String,
    pub rows: Vec<usize>,
}

/// Joins groups whose names have the same key, if `must_join` says so of them, under the commonest name.
fn join_groups(
    groups: Vec<Group>,
    get_key: impl Fn(&str) -> String,
    must_join: impl Fn(&[Group]) -> Result<bool>,
) -> Result<Vec<Group>> {
    let mut alike = BTreeMap::<String, Vec<Group>>::new();
    let mut joined = Vec::new();
    groups.into_iter().for_each(|group| alike.entry(get_key(&group.name)).or_default().push(group));
    for mut groups in alike.into_values() {
        groups.sort_by(|a, b| (b.rows.len(), &a.name).cmp(&(a.rows.len(), &b.name)));
        if groups.len() > 1 && must_join(&groups)? {
            let rows = groups.iter().flat_map(|group| &group.rows).copied().collect();
            groups = vec![Group { name: groups.swap_remove(0).name, rows }];
        }
        joined.extend(groups);
    }
    Ok(joined)
}

/// Names that look the same are one series. Names that differ in letter case are two if they share a time;
/// otherwise only the user can say. `column` has the names.
pub(super) fn unify_names(groups: Vec<Group>, table: &Table, column: usize, times: &[f64]) -> Result<Vec<Group>> {
    let composed = groups.into_iter().map(|group| Group { name: group.name.nfc().collect(), ..group }).collect();
    let must_join = |groups: &[Group]| {
        let taken: HashSet<u64> = groups[0].rows.iter().map(|&row| times[row].to_bits()).collect();
        let apart =
            groups[1..].iter().find(|group| !group.rows.iter().any(|&row| taken.contains(&times[row].to_bits())));
        match (table.options().ignore_case, apart) {
            (None, Some(Group { name, rows })) => bail!(message![
                format!(
                    "{}: {name} may be the series {}, or another; spell them alike, or say which with ",
                    table.describe_cell(rows[0], column),
                    groups[0].name
                ),
                Mention::argument("case", "ignore"),
                " or ",
                Mention::argument("case", "keep"),
            ]),
            (ignore_case, _) => Ok(ignore_case == Some(true)),
        }
    };
    join_groups(join_groups(composed, |name| name.nfkc().collect(), |_| Ok(true))?, str::to_lowercase, must_join)
}

//! Finds the tool that a model meant, without ever turning one action into another.

use crate::engine::tools::{Tool, properties::SideEffects, registry::ToolRegistry};

/// A name this close to a read-only tool's is taken for a typo of it.
const MAX_EDIT_DISTANCE: usize = 2;

pub fn name<'r>(registry: &'r ToolRegistry, written: &str) -> Result<&'r Tool, String> {
    if let Some(tool) = registry.get(written) {
        return Ok(tool);
    }
    let wanted = letters(&legal_name(written.trim().trim_start_matches("functions.")));
    for spelling in [Some(wanted.as_str()), wanted.strip_suffix("tool")].into_iter().flatten() {
        if let [tool] = matching(registry, |tool| letters(tool.name()) == spelling)[..] {
            return Ok(tool);
        }
    }
    let distance = |tool: &Tool| {
        let bare = tool.name().split_once("__").map_or(tool.name(), |(_, bare)| bare);
        let to = |name| strsim::damerau_levenshtein(&letters(name), &wanted);
        to(tool.name()).min(to(bare))
    };
    if let [tool] = matching(registry, |tool| distance(tool) <= MAX_EDIT_DISTANCE)[..]
        && tool.properties.side_effects == SideEffects::ReadOnly
    {
        return Ok(tool);
    }
    let mut nearest: Vec<_> = registry.all().collect();
    nearest.sort_by_cached_key(|tool| distance(tool));
    let candidates: Vec<_> = nearest.iter().take(4).map(|tool| tool.name()).collect();
    Err(format!(
        "There is no tool named {}. The nearest names are {}. find_tools searches them all.",
        legal_name(written),
        candidates.join(", ")
    ))
}

/// The name as providers accept it.
pub fn legal_name(name: &str) -> String {
    let legal = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
    if name.is_empty() { "unnamed".to_owned() } else { name.chars().map(legal).take(64).collect() }
}

fn letters(name: &str) -> String {
    name.chars().filter(char::is_ascii_alphanumeric).map(|c| c.to_ascii_lowercase()).collect()
}

fn matching(registry: &ToolRegistry, test: impl Fn(&Tool) -> bool) -> Vec<&Tool> {
    registry.all().map(|tool| &**tool).filter(|tool| test(tool)).collect()
}

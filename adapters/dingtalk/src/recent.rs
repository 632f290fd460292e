//! A bounded map that forgets what has gone longest without being written.

use std::{borrow::Borrow, collections::HashMap, hash::Hash};

use parking_lot::Mutex;

const GENERATION: usize = 5_000;

pub struct Recent<K, V>(Mutex<Generations<K, V>>);

struct Generations<K, V> {
    young: HashMap<K, V>,
    old: HashMap<K, V>,
}

impl<K, V> Default for Recent<K, V> {
    fn default() -> Self {
        Self(Mutex::new(Generations { young: HashMap::new(), old: HashMap::new() }))
    }
}

impl<K: Eq + Hash, V: Clone> Recent<K, V> {
    pub fn get<Q: Eq + Hash + ?Sized>(&self, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
    {
        let maps = self.0.lock();
        maps.young.get(key).or_else(|| maps.old.get(key)).cloned()
    }

    pub fn set(&self, key: K, value: V) {
        let mut maps = self.0.lock();
        if maps.young.len() >= GENERATION {
            maps.old = std::mem::take(&mut maps.young);
        }
        maps.young.insert(key, value);
    }
}

package window

// upgrade converts the state that the first release stored, in which a bucket is one page of unknown size.
func (j *joiner[L, R, K]) upgrade() {
	for bucket := range j.store.buckets.PeekAll() {
		j.upgradeBucket(bucket)
	}
}

// upgradeBucket fills in a page's Bytes, or moves its tuples if they now have a different key.
func (j *joiner[L, R, K]) upgradeBucket(bucket bucketKey[K]) {
	page, exists := j.store.buckets.Get(bucket)
	if !exists || page.Bytes > 0 || page.Chains != nil {
		return
	}
	target := bucket
	if len(page.Left) > 0 {
		target.Key = j.left.keyOf(page.Left[0].Tuple)
	} else {
		target.Key = j.right.keyOf(page.Right[0].Tuple)
	}
	if target == bucket {
		page.Bytes = j.left.bytesOfAll(page.Left) + j.right.bytesOfAll(page.Right)
		j.put(firstPageOf(bucket), page, false)
		return
	}

	j.store.buckets.Delete(bucket)
	j.upgradeBucket(target)
	for _, left := range page.Left {
		head, _ := j.store.buckets.Peek(target)
		bytes := j.left.bytesOf(left.Tuple)
		j.bufferLeft(j.reserve(target, &head, leftInput, bytes), left, bytes)
	}
	for _, right := range page.Right {
		head, _ := j.store.buckets.Peek(target)
		bytes := j.right.bytesOf(right.Tuple)
		j.bufferRight(j.reserve(target, &head, rightInput, bytes), right, bytes)
	}
}

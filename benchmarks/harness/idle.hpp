#pragma once

namespace bench {

// Thread pools spin for a while after their last job, and would take cores from the next
// contender. Waiting that out lets every pool keep its default, fastest, policy.
// Throws if a thread never sleeps, as under OMP_WAIT_POLICY=active.
void wait_until_other_threads_sleep();

}  // namespace bench

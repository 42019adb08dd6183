-- The work that a worker has done on the jobs it holds, in average jobs. The time left omits it.
ALTER TABLE ledger.workers ADD partial_jobs real;

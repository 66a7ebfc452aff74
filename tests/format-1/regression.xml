<?xml version="1.0"?>
<model format="1" task="regression" rows="1000">
  <options>
    <option name="target" value="Customer.CreditLine"/>
    <option name="exclude" value="Audit"/>
    <option name="exclude" value="Customer.Phone"/>
    <option name="label_delay" value="30 days"/>
    <option name="trees" value="1"/>
    <option name="loss" value="squared"/>
    <option name="search" value="sample"/>
    <option name="sample" value="50000"/>
    <option name="depth" value="4"/>
    <option name="conditions" value="true"/>
    <option name="time_limit" value="2.5"/>
    <option name="seed" value="1"/>
  </options>
  <tables>
    <table id="t1" schema="public" name="Customer">
      <column id="c1" name="CreditLine" kind="decimal"/>
      <column id="c2" name="Id" kind="integer"/>
      <column id="c3" name="Reviewed" kind="date"/>
      <column id="c7" name="RegionId" kind="integer"/>
      <column id="c9" name="Income" kind="float"/>
    </table>
    <table id="t2" schema="public" name="Order">
      <column id="c4" name="Placed" kind="timestamp"/>
      <column id="c6" name="Id" kind="integer"/>
      <column id="c11" name="CustomerId" kind="integer"/>
      <column id="c12" name="Status" kind="text"/>
    </table>
    <table id="t3" schema="public" name="Detail">
      <column id="c5" name="OrderId" kind="integer"/>
      <column id="c13" name="ProductId" kind="integer"/>
      <column id="c16" name="Quantity" kind="integer"/>
    </table>
    <table id="t4" schema="public" name="Region">
      <column id="c8" name="Id" kind="integer"/>
      <column id="c10" name="Name" kind="text"/>
    </table>
    <table id="t5" schema="public" name="Product">
      <column id="c14" name="Id" kind="integer"/>
      <column id="c15" name="Price" kind="money"/>
    </table>
  </tables>
  <links>
    <link id="l1" child="c5" parent="c6" unique="false"/>
    <link id="l2" child="c7" parent="c8" unique="false"/>
    <link id="l3" child="c11" parent="c2" unique="false"/>
    <link id="l4" child="c13" parent="c14" unique="false"/>
  </links>
  <scope target="c1" key="c2" as-of="c3" times="c3 c4" label-delay="2592000">
    <borrowed-time path="up:l1" column="c4"/>
    <filter table="t2" condition="&quot;Status&quot; &lt;&gt; 'void'"/>
    <hub path="up:l2 down:l2"/>
  </scope>
  <features>
    <feature id="f1" reads="Income">
      <value reading="number">
        <ref column="c9"/>
      </value>
      <profile importance="0.46" edges="25000 40000 80000" shares="0 0.3 0.3 0.25 0.15"/>
    </feature>
    <feature id="f2" reads="Region.Name">
      <value reading="category">
        <ref path="up:l2" column="c10"/>
      </value>
      <profile importance="0.08" shares="0 0.3 0.3 0.25 0.15">
        <category value="north"/>
        <category value="south"/>
        <category value="west"/>
      </profile>
    </feature>
    <feature id="f3" reads="exists(Order) where Order.Status = 'late'">
      <aggregate reduction="exists">
        <graph path="down:l3">
          <condition comparison="eq" text="late">
            <value reading="category">
              <ref path="down:l3" column="c12"/>
            </value>
          </condition>
        </graph>
      </aggregate>
      <profile importance="0.22" edges="0.5" shares="0 0.7 0.3"/>
    </feature>
    <feature id="f4" reads="sum(Detail.Quantity) via Order where Order.Status = 'late' and Product.Price &gt; 19.5 in the last 90 days">
      <aggregate reduction="sum">
        <graph path="down:l3 down:l1" window="7776000">
          <condition comparison="eq" text="late">
            <value reading="category">
              <ref path="down:l3" column="c12"/>
            </value>
          </condition>
          <condition comparison="gt" number="19.5">
            <value reading="number">
              <ref path="down:l3 down:l1 up:l4" column="c15"/>
            </value>
          </condition>
        </graph>
        <value reading="number">
          <ref path="down:l3 down:l1" column="c16"/>
        </value>
      </aggregate>
      <profile importance="0.12" edges="2 10 40" shares="0 0.3 0.3 0.25 0.15"/>
    </feature>
    <feature id="f5" reads="avg(Detail.Quantity * Product.Price) via Order &gt; Detail">
      <aggregate reduction="avg">
        <graph path="down:l3 down:l1"/>
        <value reading="product">
          <ref path="down:l3 down:l1" column="c16"/>
          <ref path="down:l3 down:l1 up:l4" column="c15"/>
        </value>
      </aggregate>
      <profile importance="0.07" edges="50 120 300" shares="0.1 0.2 0.3 0.25 0.15"/>
    </feature>
    <feature id="f6" reads="share(Order) where Order.Status = 'late'">
      <ratio>
        <aggregate reduction="count">
          <graph path="down:l3">
            <condition comparison="eq" text="late">
              <value reading="category">
                <ref path="down:l3" column="c12"/>
              </value>
            </condition>
          </graph>
        </aggregate>
        <aggregate reduction="count">
          <graph path="down:l3"/>
        </aggregate>
      </ratio>
      <profile importance="0.03" edges="0.1 0.25 0.5" shares="0 0.3 0.3 0.25 0.15"/>
    </feature>
    <feature id="f7" reads="avg(Customer.CreditLine) via Region">
      <aggregate reduction="avg">
        <graph path="up:l2 down:l2"/>
        <value reading="number">
          <ref path="up:l2 down:l2" column="c1"/>
        </value>
      </aggregate>
      <profile importance="0.02" edges="4000 6000 9000" shares="0 0.3 0.3 0.25 0.15"/>
    </feature>
  </features>
  <inputs>
    <input id="i1" feature="f1" form="value" low="9000" high="150000" if-null="41000" mean="48000"/>
    <input id="i2" feature="f2" form="category" low="0" high="1" if-null="0" category="west" mean="0.25"/>
    <input id="i3" feature="f4" form="value" low="0" high="120" if-null="0" mean="14"/>
    <input id="i4" feature="f5" form="capped" low="4" high="300" if-null="110" mean="130"/>
    <input id="i5" feature="f6" form="value" low="0" high="1" if-null="0.1" mean="0.2"/>
    <input id="i6" feature="f7" form="missing" low="0" high="1" if-null="0" mean="0.05"/>
  </inputs>
  <bounds low="500" high="20000"/>
  <trees boosted="false">
    <tree>
      <regression node="1" rows="1000" input="i1" slopes="0.08"/>
      <regression node="2" parent="1" rows="1000" input="i2" slopes="400"/>
      <split node="3" parent="2" rows="1000" feature="f3" threshold="0.5" null-passes="false"/>
      <split node="4" parent="3" side="yes" rows="700" feature="f1" threshold="40000" null-passes="false"/>
      <leaf node="5" parent="4" side="yes" rows="420" values="1200">
        <range input="i1" low="9000" high="40000"/>
      </leaf>
      <regression node="6" parent="4" side="no" rows="280" input="i4" slopes="4.25"/>
      <split node="7" parent="6" rows="280" feature="f2" null-passes="false">
        <category value="north"/>
        <category value="south"/>
      </split>
      <regression node="8" parent="7" side="yes" rows="180" input="i1" slopes="0.02"/>
      <leaf node="9" parent="8" rows="180" values="2500.5"/>
      <regression node="10" parent="7" side="no" rows="100" input="i6" slopes="-250"/>
      <leaf node="11" parent="10" rows="100" values="3100"/>
      <regression node="12" parent="3" side="no" rows="300" input="i3" slopes="-12.5"/>
      <regression node="13" parent="12" rows="300" input="i5" slopes="-900"/>
      <leaf node="14" parent="13" rows="300" values="-150"/>
    </tree>
  </trees>
  <interval>
    <split node="1" rows="1000" feature="f3" threshold="0.5" null-passes="false"/>
    <leaf node="2" parent="1" side="yes" rows="700" values="-800 850"/>
    <leaf node="3" parent="1" side="no" rows="300" values="-1400 1300"/>
  </interval>
  <validation method="10-fold cross-validation" rows="1000">
    <score name="rmse" value="612.4"/>
    <score name="mae" value="455.1"/>
    <score name="r2" value="0.968"/>
    <baseline name="rmse" value="3420"/>
    <baseline name="mae" value="2710"/>
    <baseline name="r2" value="0"/>
    <calibration rows="100" predicted="1500" actual="1570" deviation="360"/>
    <calibration rows="100" predicted="3000" actual="3050" deviation="420"/>
    <calibration rows="100" predicted="4500" actual="4530" deviation="480"/>
    <calibration rows="100" predicted="6000" actual="6010" deviation="540"/>
    <calibration rows="100" predicted="7500" actual="7490" deviation="600"/>
    <calibration rows="100" predicted="9000" actual="8970" deviation="660"/>
    <calibration rows="100" predicted="10500" actual="10450" deviation="720"/>
    <calibration rows="100" predicted="12000" actual="11930" deviation="780"/>
    <calibration rows="100" predicted="13500" actual="13410" deviation="840"/>
    <calibration rows="100" predicted="15000" actual="14890" deviation="900"/>
  </validation>
  <note value="Product has no time, so all its rows are visible."/>
</model>
